"""Face detectors, and the windows in which they scan a picture."""
