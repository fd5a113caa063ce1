"""Converting a decoded video frame to the RGB pixels that a player shows."""

from fractions import Fraction

import av
import cv2
import numpy as np
from av.filter.graph import Graph
from av.video.reformatter import ColorPrimaries, Colorspace, ColorTrc, VideoReformatter
from jaxtyping import UInt8

from jaxpose._io.files import describe_error
from jaxpose.errors import MediaError
from jaxpose.frontend.media.limits import MAX_FRAME_PIXELS, check_size

_UNSPECIFIED_MATRIX, _YCGCO_MATRIX = 2, 8
"""Code points of ITU-T H.273."""
_MAX_SD_WIDTH, _MAX_SD_HEIGHT = 1279, 576


def convert_frame(
    reformatter: VideoReformatter, frame: av.VideoFrame, pixel_aspect: float
) -> UInt8[np.ndarray, "height width 3"]:
    """Deinterlace, convert the colours, and apply the pixel aspect ratio and the display matrix."""
    check_size(round(frame.width * max(pixel_aspect, 1)), frame.height, MAX_FRAME_PIXELS)
    display_matrix = frame.side_data.get("DISPLAYMATRIX")
    try:
        pixels = _convert_to_rgb(reformatter, frame)
    except (av.FFmpegError, ValueError) as error:
        raise MediaError(
            f"a frame's pixel format is not supported: {describe_error(error)}"
        ) from None
    if pixel_aspect != 1:
        width = max(round(pixels.shape[1] * pixel_aspect), 1)
        pixels = cv2.resize(pixels, (width, pixels.shape[0]))
    if display_matrix is not None:
        # The matrix shows (x, y) at (a x + c y, b x + d y).
        a, b, _, c, d = np.frombuffer(bytes(display_matrix), np.int32)[:5].tolist()
        if abs(b) > abs(a):
            pixels, a, d = cv2.transpose(pixels), c, b
        for is_negative, axis in ((a < 0, 1), (d < 0, 0)):
            if is_negative:
                pixels = cv2.flip(pixels, axis)
    return np.ascontiguousarray(pixels)


def _convert_to_rgb(reformatter: VideoReformatter, frame: av.VideoFrame) -> np.ndarray:
    # Neither is converted, and FFmpeg refuses a frame that has a reserved value in either.
    frame.color_trc, frame.color_primaries = ColorTrc.UNSPECIFIED, ColorPrimaries.UNSPECIFIED
    if frame.interlaced_frame:
        frame = _apply_filter(frame, "yadif")
    if frame.colorspace == _YCGCO_MATRIX:
        frame = _apply_filter(frame, "colorspace", "all=bt709:iall=bt709:ispace=ycgco")
    is_hd = frame.width > _MAX_SD_WIDTH or frame.height > _MAX_SD_HEIGHT
    matrix = Colorspace.ITU709 if is_hd and frame.colorspace == _UNSPECIFIED_MATRIX else None
    has_alpha = any(component.is_alpha for component in frame.format.components)
    pixel_format = "rgba" if has_alpha else "rgb24"
    pixels = reformatter.reformat(frame, format=pixel_format, src_colorspace=matrix).to_ndarray()
    # A player shows transparency as black.
    return cv2.cvtColor(pixels, cv2.COLOR_RGBA2mRGBA)[..., :3] if has_alpha else pixels


def _apply_filter(frame: av.VideoFrame, name: str, arguments: str | None = None) -> av.VideoFrame:
    """Filter one frame without its neighbours, so that frames which are skipped cost nothing."""
    graph = Graph()
    source = graph.add_buffer(frame, time_base=Fraction(1))
    graph.link_nodes(source, graph.add(name, arguments), graph.add("buffersink")).configure()
    graph.vpush(frame)
    graph.vpush(None)
    return graph.vpull()
