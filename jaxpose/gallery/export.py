"""A gallery file's faces as pictures and a manifest, which every command reads."""

import csv
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from jaxpose._io.files import describe_error, make_safe_stem
from jaxpose._io.spreadsheets import escape_formula
from jaxpose.errors import StorageError
from jaxpose.frontend.alignment.portraits import Portrait
from jaxpose.gallery.database import GalleryFile

MANIFEST = "manifest.csv"


def export_gallery(file: GalleryFile, out: Path) -> int:
    """Atomically create the private directory `out`. Returns the number of faces."""
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise StorageError(f"{out} already holds other files; choose another directory")
    rows, target = [["path", "identity", "landmarks"]], out.resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".", dir=target.parent) as private:
            (temporary := Path(private, "draft")).mkdir(0o700)
            for person in file.people():
                directory = f"{make_safe_stem(person.name)}-{person.id}"
                for number, face in file.read_faces(person.faces).items():
                    picture, mesh = f"{directory}/{number}.png", f"{directory}/{number}.npy"
                    (temporary / directory).mkdir(exist_ok=True)
                    (temporary / picture).write_bytes(face.crop)
                    np.save(temporary / mesh, Portrait.decode(face).landmarks.mesh)
                    rows.append([picture, person.name, mesh])
            with (temporary / MANIFEST).open("w", encoding="utf-8-sig", newline="") as sheet:
                csv.writer(sheet).writerows(map(escape_formula, row) for row in rows)
            temporary.replace(target)
    except OSError as error:
        raise StorageError(f"cannot write {out}: {describe_error(error)}") from error
    return len(rows) - 1
