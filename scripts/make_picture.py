"""Draw the README's picture: what the shipped model makes of a video of synthetic people."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from jaxpose.frontend.drawing import draw_box
from jaxpose.frontend.media.encoding import write_video
from jaxpose.frontend.media.photos import write_photo
from jaxpose.frontend.media.video import Video
from jaxpose.frontend.synthetic import person
from jaxpose.frontend.synthetic.scenes import SLOT_SIDE, Appearance, render_scene
from jaxpose.recognition import load_model
from jaxpose.videos import annotate_video, recognize_video

_ENROLLED = {"synthetic-a": 0, "synthetic-b": 1, "synthetic-c": 2}
_TURNS = {1: -80, 4: 42, 0: 42}
"""Each person in the video, and their widest yaw."""
_RATE, _SECONDS = 12, 4


def main() -> None:
    with TemporaryDirectory() as name:
        directory, recognizer = Path(name), load_model()
        portraits = {name: person(seed).draw(side=SLOT_SIDE) for name, seed in _ENROLLED.items()}
        for name, pixels in portraits.items():
            write_photo(directory / "people" / f"{name}.png", pixels)
            draw_box(pixels, (0, SLOT_SIDE, 0, 0), f"enrolled: {name}", (255, 255, 255))
        turns = enumerate(_TURNS.items())
        appearances = [
            Appearance(person(seed), slot, 0, _SECONDS, yaw) for slot, (seed, yaw) in turns
        ]
        write_video(directory / "video.mp4", render_scene(appearances, _RATE))
        gallery = recognizer.enroll(directory / "people")
        result = recognize_video(recognizer, directory / "video.mp4", gallery, keep_boxes=True)
        annotate_video(result, directory / "named.mp4")
        widest = list(Video(directory / "named.mp4"))[_RATE * _SECONDS // 4].pixels
    gap = np.full((SLOT_SIDE, SLOT_SIDE // 8, 3), 255, np.uint8)
    picture = np.hstack([portraits["synthetic-a"], portraits["synthetic-b"], gap, widest])
    write_photo(Path(__file__).parents[1] / "docs" / "demo.jpg", picture)


if __name__ == "__main__":
    main()
