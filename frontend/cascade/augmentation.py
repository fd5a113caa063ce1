"""Augmentation of studio portraits with hard light, beards, hair, glasses and clutter.

A `Layer` holds red, green, blue and opacity in 0..1, and meshes lie in its unit square.
"""

import math

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from jaxpose.frontend.landmarks.mesh import EYE_CORNERS, MIRROR, measure_head

type Layer = Float[np.ndarray, "side side 4"]
type Bytes = UInt8[np.ndarray, "side side 4"]
type Plane = Float[np.ndarray, "side side"]
type Mesh = Float[np.ndarray, "468 3"]

_HAIRLINE, _BROW_LINE = [54, 67, 10, 297, 284], [156, 105, 9, 334, 383]
_CHEEK = [109, 103, 21, 127, 234, 132, 58]
_TEMPLES = (127, 356)
_DARK_PATCHES = (
    ([159, 386, 189, 413], 0.5, 0.05),  # Eye sockets,
    ([167, 393, 92, 322], 0.2, 0.025),  # a moustache
    ([200, 152, 170, 395, 135, 364, 138, 367], 0.2, 0.06),  # and a beard.
)
"""Each patch's landmarks, probability, and radius in head heights."""
_SUBPIXEL_BITS = 4


def relight_head(head: Layer, depth: Plane, mesh: Mesh, random: np.random.Generator) -> Layer:
    """Apply a random, mostly overhead light with shadows and highlights, and dark patches."""
    side = len(head)
    relief = cv2.GaussianBlur(depth * np.float32(side * random.uniform(1, 1.8)), (0, 0), 1)
    down, across = np.gradient(relief)
    lamp = np.array([random.normal(0, 0.9), random.normal(-1, 1), 1])
    x, y, z = (lamp / np.linalg.norm(lamp)).tolist()
    slope = np.sqrt(1 + across**2 + down**2)
    direct = np.maximum((x * across + y * down + z) / slope, 0)
    for extent in (3, 7, 14):
        shift = np.array([[1, 0, -x * extent], [0, 1, -y * extent]])
        ahead = cv2.warpAffine(relief, shift, (side, side), borderMode=cv2.BORDER_REPLICATE)
        direct *= np.clip(1 + (ahead - relief + z * extent) / 2, 0, 1)
    strength = random.uniform(0, 0.85)
    light = 1 - strength + 1.4 * strength * cv2.GaussianBlur(direct, (0, 0), random.uniform(0.6, 3))
    height = measure_head(mesh).height
    for landmarks, probability, size in _DARK_PATCHES:
        if random.random() < probability:
            positions = mesh[landmarks, :2] + random.normal(0, 0.015 * height, 2)
            light *= 1 - random.uniform(0.1, 0.7) * _draw_blobs(positions, size * height, side)
    halfway = (x * across + y * down + z + 1) / (slope * math.hypot(x, y, z + 1))
    shine = random.uniform(0, 0.6) * np.maximum(halfway, 0) ** 16
    # The studio's own light, which darkens the sides of every face, is partly divided out.
    grey = cv2.GaussianBlur(head[..., 1], (0, 0), 0.08 * height * side) + 0.15
    light *= (1 + shine) * (0.6 / grey) ** random.uniform(0, 0.8)
    return np.dstack([head[..., :3] * light[..., None], head[..., 3]])


def add_accessories(head: Layer, mesh: Mesh, random: np.random.Generator) -> Layer:
    """Randomly add long hair, a fringe and glasses."""
    drawn = (head.clip(0, 1) * 255).astype(np.uint8)
    hair = random.uniform(0.25, 1) ** 2 * np.array([150, 120, 90])
    if random.random() < 0.35:
        _draw_long_hair(drawn, mesh * len(head), hair, random)
    if random.random() < 0.3:
        _draw_fringe(drawn, mesh * len(head), hair, random)
    if random.random() < 0.25:
        _draw_glasses(drawn, mesh * len(head), random)
    return drawn * np.float32(1 / 255)


def make_gain_noise(side: int, random: np.random.Generator) -> Plane:
    """A multiplicative noise field with components at several scales."""
    logs = [
        cv2.resize(
            random.normal(0, deviation * random.random(), (cells, cells)).astype(np.float32),
            (side, side),
            interpolation=cv2.INTER_CUBIC,
        )
        for cells, deviation in ((5, 0.25), (10, 0.2), (20, 0.15), (40, 0.08))
    ]
    return np.exp(np.sum(logs, 0) * np.float32(random.uniform(0, 1)))


def make_clutter(side: int, random: np.random.Generator) -> Plane:
    """Overlapping shapes of all sizes, which have about the statistics of a natural scene."""
    level, contrast = random.uniform(30, 220), random.uniform(0, 70)
    plane = np.full((side, side), level, np.uint8)
    for radius in np.sort(3 * 25 ** random.random(random.integers(5, 80)) ** 2)[::-1]:
        centre, size = random.uniform(0, side, 2), radius * random.lognormal(0.5, 0.6, 2)
        box = centre.tolist(), size.tolist(), random.uniform(0, 180) * (random.random() < 0.5)
        colour = [random.normal(level, contrast)]
        if random.random() < 0.5:
            cv2.ellipse(plane, box, colour, cv2.FILLED)
        else:
            cv2.fillConvexPoly(plane, cv2.boxPoints(box).astype(np.int32), colour)
    return cv2.GaussianBlur(plane * np.float32(1 / 255), (0, 0), random.uniform(0.5, 2))


def _draw_blobs(positions: Float[np.ndarray, "n 2"], radius: float, side: int) -> Plane:
    steps = (np.arange(side) + 0.5) / side
    across, down = np.exp(-np.square((steps - positions.T[..., None]) / radius) / 2)
    return np.minimum(np.einsum("ny,nx->yx", down, across), 1).astype(np.float32)


def _draw_long_hair(
    layer: Bytes, mesh: Mesh, colour: Float[np.ndarray, " 3"], random: np.random.Generator
) -> None:
    """Strands over the ears, and in a turned head over some of the near cheek."""
    pose, bare = measure_head(mesh), layer.copy()
    turn, length = math.sin(math.radians(pose.yaw)), random.uniform(-0.3, 0.8) * pose.height
    # The far side's hair hangs behind the face, so it is drawn first and then cut away.
    for way, side in ((1, MIRROR[_CHEEK]), (-1, _CHEEK)):
        width = random.uniform(0.1, 0.35) * max(1 - 1.5 * way * turn, 0)
        cover = random.uniform(0, 0.05 + 0.25 * max(-way * turn, 0))
        line = np.vstack([mesh[side, :2], mesh[side[-1], :2] + (0, length)])
        for spread in np.linspace(0, 1, 9) if width else ():
            shift = np.array([way * (spread * (width + cover) - cover + 0.04), -0.2 * spread])
            _draw_line(layer, line + shift * pose.height, colour * random.uniform(0.85, 1.15), 5)
        if way > 0 and turn > 0.3:
            face = np.zeros(layer.shape[:2], np.uint8)
            cv2.fillConvexPoly(face, cv2.convexHull(mesh[:, :2].astype(np.int32)), (1,))
            cv2.copyTo(bare, face & (bare[..., 3] > 127), layer)


def _draw_fringe(
    layer: Bytes, mesh: Mesh, colour: Float[np.ndarray, " 3"], random: np.random.Generator
) -> None:
    length, sweep = random.uniform(0.2, 1.2), random.normal(0, 0.1 * measure_head(mesh).height)
    for fraction in random.uniform(0, 4, 70):
        root, brow = (
            np.array([np.interp(fraction, range(5), axis) for axis in mesh[line, :2].T])
            for line in (_HAIRLINE, _BROW_LINE)
        )
        tip = root + (brow - root) * length * random.uniform(0.6, 1) + (sweep, 0)
        _draw_line(
            layer, np.array([1.7 * root - 0.7 * brow, tip]), colour * random.uniform(0.6, 1.3), 2
        )


def _draw_glasses(layer: Bytes, mesh: Mesh, random: np.random.Generator) -> None:
    pose, angles = measure_head(mesh), np.linspace(0, 2 * np.pi, 16)[:, None]
    colour, width = np.full(3, random.uniform(0, 170)), int(random.integers(1, 3))
    tall = random.uniform(0.06, 0.12) * pose.height
    ahead = np.array([0.1 * math.sin(math.radians(pose.yaw)), random.normal(0.015, 0.015)])
    for eye in range(1 + (pose.yaw < 55)):
        corners = mesh[EYE_CORNERS[eye], :2]
        rim = 0.9 * (corners[0] - corners[1]) * (1 - 2 * eye) * np.cos(angles)
        rim += (0, tall) * np.sin(angles) + corners.mean(0) + ahead * pose.height
        _draw_line(layer, np.vstack([mesh[_TEMPLES[eye], :2], rim]), colour, width)


def _draw_line(
    layer: Bytes, line: Float[np.ndarray, "n 2"], colour: Float[np.ndarray, " 3"], width: int
) -> None:
    fixed = (line * 2**_SUBPIXEL_BITS).astype(np.int32)
    cv2.polylines(layer, [fixed], False, [*colour, 255], width, cv2.LINE_AA, _SUBPIXEL_BITS)
