"""The inputs of dlib-embeddings.txt, in integer arithmetic so that they never change."""

import numpy as np


def make_crops():
    """Hashed noise, stripes, rings, and an oval with two eyes and a mouth."""
    y, x, channel = np.indices((150, 150, 3))
    noise = (x * 7919 + y * 104729 + channel * 31) ** 2 % 251
    stripes = (3 * x + 5 * y + 80 * channel) % 256
    rings = ((x - 70) ** 2 + (y - 80) ** 2) // (9 + channel) % 256
    face = np.where(3 * (x - 75) ** 2 + 2 * (y - 70) ** 2 < 11_000, 210 - 35 * channel, 60)
    face[
        ((abs(x - 75) - 28) ** 2 + 4 * (y - 46) ** 2 < 120)
        | ((x - 75) ** 2 // 20 + (y - 104) ** 2 < 25)
    ] = 40
    return np.array([noise, stripes, rings, face], np.uint8)
