"""Synthetic people, laid out as the papers' data sets are."""

import bz2
import io

import numpy as np
from PIL import Image

from jaxpose.frontend.finding import find_subject
from jaxpose.frontend.landmarks.mesh import EYE_CORNERS
from jaxpose.frontend.media.picture import Picture
from jaxpose.frontend.synthetic import person

B_SERIES = {"ba": 0, "bb": 60, "bc": 40, "bd": 25, "be": 15}
B_SERIES |= {"bf": -15, "bg": -25, "bh": -40, "bi": -60}
GROUPS = {"fa": 0, "ql": -22.5, "qr": 22.5, "hl": -60, "hr": 60, "pl": -75, "pr": 75}


def save_photo(path, pixels, kind, mode="RGB"):
    content = io.BytesIO()
    image = Image.fromarray(pixels)
    (image.convert("L") if mode == "P" else image).convert(mode).save(content, kind)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(
        bz2.compress(content.getvalue()) if path.suffix == ".bz2" else content.getvalue()
    )


def write_grey_feret(root, people):
    """The b-series as compressed TIFFs, some with a palette, and eye positions for `ba`."""
    for number in range(people):
        head = person(200 + number)
        for view, yaw in B_SERIES.items():
            pixels, stem = head.draw(yaw, 256), f"{number + 1013:05}{view}010_960521"
            disc = root / f"cd{1 + number % 2}" / "data"
            save_photo(disc / "images" / f"{stem}.tif.bz2", pixels, "TIFF", "LP"[number % 2])
            if view == "ba":
                right, left = find_subject(Picture(pixels)).mesh[EYE_CORNERS].mean(1)[:, :2]
                truth = disc / "ground_truths" / "name_value" / f"{stem}.gnd"
                truth.parent.mkdir(parents=True, exist_ok=True)
                truth.write_text(
                    f"name={stem}.tif\nleft_eye_coords= {left[0]:.0f} {left[1]:.0f}\n"
                    f"right_eye_coords= {right[0]:.0f} {right[1]:.0f}\n"
                )
    return root


def write_colour_feret(root, people):
    """One more person than asked for, who lacks a view."""
    for number in range(people + 1):
        head, name = person(500 + number), f"{number + 1:05}"
        for view, yaw in list(GROUPS.items())[: 6 if number == people else 7]:
            directory = root / f"dvd{1 + number % 2}" / "data" / "images" / name
            save_photo(directory / f"{name}_940128_{view}.ppm.bz2", head.draw(yaw, 256), "PPM")
    return root


def write_vidtimit_and_umist(root, vidtimit, umist, frames):
    for number in range(vidtimit):
        head = person(900 + number)
        for sitting, directory in enumerate(("head", "head2", "head3")):
            yaws = (72 - sitting) * np.sin(np.linspace(0, np.pi / 2, frames)) * (-1) ** sitting
            for frame, yaw in enumerate(yaws + sitting, 1):
                path = root / "vidtimit" / f"f{number:03}0" / "video" / directory / f"{frame:03}"
                save_photo(path, head.draw(yaw, 256), "JPEG")
    for number, letter in enumerate("abcdefghijklmnopqrst"[:umist]):
        for frame, yaw in enumerate(np.linspace(72, 0, 5)):
            path = root / "umist" / f"1{letter}" / f"1{letter}{frame:03}.pgm"
            save_photo(path, person(1000 + number).draw(yaw, 220), "PPM", "L")
    return root
