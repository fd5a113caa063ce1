"""A face as the two columns that a gallery file or a tracks file stores."""

import zlib
from typing import NamedTuple


class StoredFace(NamedTuple):
    geometry: str
    """JSON: the box and the landmarks, in the crop's pixels."""
    crop: bytes
    """PNG or JPEG."""

    @property
    def checksum(self) -> int:
        return zlib.crc32(self.crop, zlib.crc32(self.geometry.encode()))
