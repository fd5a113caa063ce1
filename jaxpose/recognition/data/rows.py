"""The features of some faces, as the arrays that streams read."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, get_args

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxpose._numerics.arrays import index_tree
from jaxpose._numerics.padding import pad_rows
from jaxpose.frontend.landmarks.quality import MEASURE_NAMES
from jaxpose.frontend.synthetic.conditions import Condition
from jaxpose.poses import POSES
from jaxpose.recognition.storage.keys import register_keys

BATCH = 64
"""Rows are processed in batches of this size, so that few compilations serve any number."""
FACE_BATCH = BATCH // 2
"""A face takes up to two rows."""
_SMALL_BATCH = 4

CONDITIONS: tuple[Condition, ...] = get_args(Condition.__value__)
ORIGINAL, AUGMENTED, FIRST_CONDITION = range(3)
"""A face's variant. From `FIRST_CONDITION` on, the variants cycle through `CONDITIONS`, each time
in a new style: two faces of one variant share the very same mask or camera."""


def choose_batch_size(rows: int) -> int:
    """`BATCH`, or a smaller size for a few rows, which would otherwise be mostly padding."""
    return _SMALL_BATCH if rows <= _SMALL_BATCH else BATCH


@register_keys("vectors", "mask", "face", "pose", "yaw")
class Rows(NamedTuple):
    """One feature of some faces. A face has one row, or two whose scores are averaged."""

    vectors: Float[np.ndarray, "rows parts dims"]
    """A part is a patch of pixels, or a block of DCT coefficients."""
    mask: Bool[np.ndarray, "rows parts"]
    """The parts that lie on the face."""
    face: Int[np.ndarray, " rows"]
    """Each row's face index, non-decreasing from 0 with no gaps."""
    pose: Int[np.ndarray, " rows"]
    yaw: Float[np.ndarray, " rows"]
    """The sign follows the row's view, after any mirroring."""

    @property
    def first(self) -> Int[np.ndarray, " faces"]:
        """Each face's first row."""
        return np.unique(self.face, return_index=True)[1]

    def select(self, faces: Bool[np.ndarray, " faces"]) -> Rows:
        rows = index_tree(self, faces[self.face])
        return rows._replace(face=(np.cumsum(faces, dtype=np.int32) - 1)[rows.face])

    def pad_faces(self, face_count: int) -> Rows:
        """Exactly `face_count` faces in twice as many rows. Added faces repeat the first row."""
        added = np.arange(2 * face_count - len(self.face))
        faces = np.r_[self.face, np.minimum(self.face[-1] + 1 + added, face_count - 1)]
        return index_tree(self, np.r_[: len(self.face), 0 * added])._replace(
            face=faces.astype(np.int32)
        )

    def split_batches(self) -> Iterator["Rows"]:
        """`FACE_BATCH` faces at a time, padded to one size by rows with no parts and no face."""
        face_count = self.face.max(initial=-1) + 1
        size = min(
            choose_batch_size(len(self.face)), FACE_BATCH if len(self.face) == face_count else BATCH
        )
        for start in range(0, face_count, FACE_BATCH):
            rows = index_tree(self, slice(*np.searchsorted(self.face, [start, start + FACE_BATCH])))
            face = np.full(size, FACE_BATCH, np.int32)
            face[: len(rows.face)] = rows.face - start
            vectors, mask, yaw = (pad_rows(x, size) for x in (rows.vectors, rows.mask, rows.yaw))
            # Padding repeats real poses, since a model need not know pose 0.
            yield Rows(vectors, mask, face, np.resize(rows.pose, size), yaw)


class Observations(NamedTuple):
    """Every named feature of the same faces."""

    features: Mapping[str, Rows]
    poses: Int[np.ndarray, " faces"]
    yaws: Float[np.ndarray, " faces"]
    """The mesh's signed readings."""
    quality: Float[np.ndarray, " faces"]
    """From 0 to 1."""
    measures: Float[np.ndarray, "faces measures"]
    """The values of `MEASURE_NAMES`."""
    photos: Int[np.ndarray, " faces"]
    """The index of each face's source photo, which its augmented copies share."""
    variants: Int[np.ndarray, " faces"]

    @staticmethod
    def from_rows(features: Mapping[str, Rows]) -> Observations:
        """Observations of vectors that have no photo. Each row is one face, with quality 1."""
        _, _, _, poses, yaws = next(iter(features.values()))
        count = len(poses)
        measures, variants = np.zeros((count, len(MEASURE_NAMES))), np.full(count, ORIGINAL)
        return Observations(
            features, poses, yaws, np.ones(count), measures, np.arange(count), variants
        )

    def select(self, faces: Bool[np.ndarray, " faces"]) -> Observations:
        features = {name: rows.select(faces) for name, rows in self.features.items()}
        return Observations(features, *(labels[faces] for labels in self[1:]))


class Embeddings(NamedTuple):
    """Some faces, in the form that one ensemble enrols and scores."""

    streams: tuple[Rows, ...]
    poses: Int[np.ndarray, " faces"]
    yaws: Float[np.ndarray, " faces"]
    quality: Float[np.ndarray, " faces"]
    side_information: Float[np.ndarray, "faces inputs"]
    """For the decision model: the quality measures, and each cosine stream's crowding."""

    def select(self, faces: Bool[np.ndarray, " faces"]) -> Embeddings:
        streams = tuple(rows.select(faces) for rows in self.streams)
        return Embeddings(streams, *(labels[faces] for labels in self[1:]))


def select_first_faces(
    owners: Int[np.ndarray, " faces"], among: Bool[np.ndarray, " faces"]
) -> Bool[np.ndarray, " faces"]:
    """A mask of each person's first face for which `among` is true."""
    candidates = np.flatnonzero(among)
    chosen = np.zeros(len(owners), bool)
    chosen[candidates[np.unique(owners[candidates], return_index=True)[1]]] = True
    return chosen


def find_nearest_poses(
    owners: Int[np.ndarray, " faces"], poses: Int[np.ndarray, " faces"]
) -> Int[np.ndarray, "poses people"]:
    """For a probe of each pose, the nearest pose that each person has a face in."""
    distance = np.full((len(POSES), owners.max() + 1, len(POSES)), np.inf)
    distance[:, owners, poses] = np.abs(np.arange(len(POSES))[:, None] - poses)
    return distance.argmin(-1)
