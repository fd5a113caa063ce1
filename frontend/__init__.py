"""From pixels to faces: media, detection, landmarks, pose, shape models, warps and tracks.

Pictures are RGB. Positions are in pixels, with the first pixel's centre at (0.5, 0.5). Yaw is in
degrees, positive when the nose turns to the image's right.
"""

from typing import Literal

FrontEndName = Literal["mediapipe", "yunet", "cascade"]
"""The keys of `finding.FRONT_ENDS`, for the command line and the config schema."""
