"""Feature vectors of aligned faces."""

from jaxpose.features.dct import dctmod2, mask_blocks
from jaxpose.features.pixels import extract_pixel_vectors, normalise_contrast
from jaxpose.features.ridges import ridge_cells

__all__ = ["dctmod2", "extract_pixel_vectors", "mask_blocks", "normalise_contrast", "ridge_cells"]
