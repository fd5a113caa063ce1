"""From video frames to tracklets with keyframes. No recogniser is involved."""
