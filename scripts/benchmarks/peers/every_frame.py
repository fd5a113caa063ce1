"""face_recognition with its defaults on every frame of VIDEO. Prints each name's frames."""

import json
import sys
from collections import Counter
from pathlib import Path

import av
import face_recognition

_TOLERANCE = 0.6

if __name__ == "__main__":
    video, people = sys.argv[1:]
    photos = sorted(Path(people).glob("*/*"))
    known = [
        face_recognition.face_encodings(face_recognition.load_image_file(p))[0] for p in photos
    ]
    frames: Counter[str] = Counter()
    with av.open(video, "r") as container:
        for frame in container.decode(video=0):
            for encoding in face_recognition.face_encodings(frame.to_ndarray(format="rgb24")):
                distances = face_recognition.face_distance(known, encoding)
                if distances.min() <= _TOLERANCE:
                    frames[photos[distances.argmin()].parent.name] += 1
    print(json.dumps(frames))
