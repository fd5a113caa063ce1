"""From a detection or given points to a face: its mesh, yaw and quality."""
