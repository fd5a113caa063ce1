import numpy as np

from jaxpose.frontend.tracking.tracklets import Tracklet
from jaxpose.recognition.linking import LinkedTrack


def make_track(frame_ranges):
    """A track with no keyframes, at one frame per second."""
    boxes = np.array([(frame, 0, 0, 1, 1) for each in frame_ranges for frame in range(*each)])
    return LinkedTrack([Tracklet(0, 0, frame_ranges[0][0], frame_ranges[-1][1], boxes, {})])
