"""The three pose bins of Wibowo et al., section 2.2."""

POSES = ("frontal", "half-profile", "profile")
FRONTAL = 0

YAW_EDGES = (20.0, 50.0)
"""The bin boundaries, in degrees of absolute yaw."""


def bin_yaw(yaw: float) -> int:
    """The index in `POSES` of a signed yaw."""
    return sum(abs(yaw) >= edge for edge in YAW_EDGES)
