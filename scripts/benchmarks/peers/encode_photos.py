"""From a JSON list of photos on standard input to face_recognition's encoding of each subject."""

import json
import math
import sys
from concurrent.futures import ProcessPoolExecutor

import face_recognition


def encode_central_face(path: str) -> list[float] | None:
    pixels = face_recognition.load_image_file(path)
    middle, central = (pixels.shape[0] / 2, pixels.shape[1] / 2), []
    for top, right, bottom, left in face_recognition.face_locations(pixels):
        if math.dist(middle, ((top + bottom) / 2, (left + right) / 2)) < 0.75 * (right - left):
            central.append((right - left, (top, right, bottom, left)))
    if not central:
        return None
    return face_recognition.face_encodings(pixels, [max(central)[1]])[0].tolist()


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        print(json.dumps(list(pool.map(encode_central_face, json.load(sys.stdin), chunksize=16))))
