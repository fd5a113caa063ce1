"""Stage 2, embedding: from each keyframe's crop to what the streams and the decision model read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import batched, chain
from tempfile import SpooledTemporaryFile

import numpy as np
import safetensors.numpy

from jaxpose._io.files import describe_error
from jaxpose._io.stored_faces import StoredFace
from jaxpose._numerics.sharding import map_on_cores
from jaxpose.errors import StorageError
from jaxpose.frontend.alignment.portraits import Portrait
from jaxpose.gallery.templates import fingerprint_recognizer
from jaxpose.progress import Progress, ignore_progress
from jaxpose.recognition import Recognizer
from jaxpose.recognition.data.rows import FACE_BATCH, Embeddings, Rows
from jaxpose.recognition.linking import EmbeddingLoader
from jaxpose.videos.track_file import TrackFile

_TRANSACTION_KEYFRAMES = 8 * FACE_BATCH
_MAX_MEMORY_BYTES = 1 << 25


@contextmanager
def embed_keyframes(
    recognizer: Recognizer, file: TrackFile, ids: Sequence[int], progress: Progress
) -> Iterator[EmbeddingLoader]:
    """The embeddings spill to an unnamed file, so that memory does not grow with the video."""
    with SpooledTemporaryFile(_MAX_MEMORY_BYTES) as spool:
        serialised = cache_embeddings(recognizer, file, ids, progress)
        try:
            spans = {each: (spool.tell(), spool.write(content)) for each, content in serialised}
            spool.flush()
        except OSError as error:
            raise StorageError(f"cannot write a temporary file: {describe_error(error)}") from error

        def read_content(keyframe_id: int) -> bytes:
            offset, size = spans[keyframe_id]
            spool.seek(offset)
            return spool.read(size)

        yield lambda selected: _deserialise_faces(list(map(read_content, selected)))


def cache_embeddings(
    recognizer: Recognizer,
    file: TrackFile,
    ids: Sequence[int],
    progress: Progress = ignore_progress,
) -> Iterator[tuple[int, bytes]]:
    """Each keyframe's serialised embedding. Those that `file` lacks are computed and cached."""
    fingerprint = fingerprint_recognizer(recognizer)
    for start in range(0, len(ids), _TRANSACTION_KEYFRAMES):
        batch = ids[start : start + _TRANSACTION_KEYFRAMES]
        contents = file.read_embeddings(batch, fingerprint)
        if missing := [each for each in batch if each not in contents]:
            progress("Embedding faces", start, len(ids))
            crops = map(file.read_crops, batched(missing, FACE_BATCH, strict=False))
            results = chain.from_iterable(map_on_cores(partial(_embed_crops, recognizer), crops))
            computed = dict(zip(missing, results, strict=True))
            # The embeddings are only a cache, so a read-only file or a full disk is no error.
            with suppress(StorageError):
                file.save_embeddings(computed, fingerprint)
            contents |= computed
        yield from contents.items()


def _embed_crops(recognizer: Recognizer, crops: list[StoredFace]) -> list[bytes]:
    embeddings = recognizer.embed_faces([Portrait.decode(crop).restore_face() for crop in crops])
    return [_serialise_face(embeddings.select(mask)) for mask in np.eye(len(crops), dtype=bool)]


def _serialise_face(face: Embeddings) -> bytes:
    arrays = {"labels": np.column_stack(face[1:]).astype(np.float32)}
    for index, rows in enumerate(face.streams):
        arrays |= {f"vectors{index}": rows.vectors, f"mask{index}": rows.mask}
        arrays[f"yaw{index}"] = rows.yaw
    return safetensors.numpy.save(arrays)


def _deserialise_faces(contents: Sequence[bytes]) -> Embeddings:
    faces = list(map(safetensors.numpy.load, contents))
    arrays = {key: np.concatenate([face[key] for face in faces]) for key in faces[0]}
    labels, streams = arrays.pop("labels"), []
    poses = labels[:, 0].astype(np.int32)
    for index in range(len(arrays) // 3):
        vectors, mask, yaw = (arrays[f"{name}{index}"] for name in ("vectors", "mask", "yaw"))
        row_counts = [len(face[f"yaw{index}"]) for face in faces]
        row_faces = np.arange(len(faces), dtype=np.int32).repeat(row_counts)
        streams.append(Rows(vectors, mask, row_faces, poses[row_faces], yaw))
    return Embeddings(tuple(streams), poses, labels[:, 1], labels[:, 2], labels[:, 3:])
