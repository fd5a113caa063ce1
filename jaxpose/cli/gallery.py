"""`jaxpose gallery`"""

from json import dumps
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, BadParameter, Option

from jaxpose._io.formatting import format_count
from jaxpose.cli.common.options import Json, StrictCommand
from jaxpose.cli.output import kinds
from jaxpose.cli.output.plan import STANDARD_OUTPUT, Output, check_outputs
from jaxpose.cli.output.terminal import print_message, print_table
from jaxpose.cli.output.writer import write_text
from jaxpose.gallery.database import GalleryFile

app = typer.Typer(help="List, rename, remove or export the people in a gallery file.")

File = Annotated[Path, Option("--gallery", metavar="FILE", help="A file from 'jaxpose enroll'.")]


@app.command("list", cls=StrictCommand)
def list_people(gallery: File, json: Json = None) -> int:
    """Show each face's ID, its person, and the file that it came from."""
    check_outputs([Output(json, kinds.JSON_LISTING)], [gallery])
    people = GalleryFile(gallery).people()
    if json:
        listed = [
            {"identity": p.name, "faces": len(p.faces), "sources": p.sources, "face_ids": p.faces}
            for p in people
        ]
        write_text(json, dumps({"people": listed}, indent=2, ensure_ascii=False) + "\n", "utf-8")
    if json != STANDARD_OUTPUT:
        count = "1 person" if len(people) == 1 else f"{len(people)} people"
        print_message(
            f"{gallery}: {format_count(sum(len(p.faces) for p in people), 'face')} of {count}"
        )
        if people:
            rows = [
                [str(face_id), person.name, source]
                for person in people
                for face_id, source in zip(person.faces, person.sources, strict=True)
            ]
            print_table(("face", "who", "from"), rows)
    return 0


@app.command("rename", cls=StrictCommand)
def rename_person(
    old: Annotated[str, Argument(metavar="OLD")],
    new: Annotated[str, Argument(metavar="NEW")],
    gallery: File,
    merge: Annotated[
        bool, Option("--merge", help="NEW is enrolled too, and is the same person.")
    ] = False,
) -> int:
    """Rename a person."""
    GalleryFile(gallery).rename(old, new, merge)
    print_message(f"{old} is now {new}")
    return 0


@app.command("remove", cls=StrictCommand)
def remove_faces(
    gallery: File,
    names: Annotated[list[str] | None, Argument(metavar="[NAME]...")] = None,
    face: Annotated[
        list[int] | None,
        Option(min=1, max=2**62, metavar="ID", help="Only that face, as 'gallery list' shows it."),
    ] = None,
    source: Annotated[
        str | None, Option(metavar="FILE_NAME", help="Only their faces from the file of that name.")
    ] = None,
) -> int:
    """Permanently delete people or single faces."""
    if not (names or face):
        raise BadParameter("give a NAME, or --face ID")
    face_count = GalleryFile(gallery).remove(names or (), source, face or ())
    print_message(
        f"Removed {format_count(face_count, 'face')}" + (f" of {', '.join(names)}" if names else "")
    )
    return 0


@app.command("export", cls=StrictCommand)
def export_faces(
    gallery: File, out: Annotated[Path, Option(metavar="DIR", help="The directory to make.")]
) -> int:
    """Write every face as a picture, with a manifest."""
    file = GalleryFile(gallery)
    from jaxpose.gallery.export import MANIFEST, export_gallery

    print_message(
        f"Exported {format_count(export_gallery(file, out), 'face')}; {out / MANIFEST} lists them"
    )
    return 0
