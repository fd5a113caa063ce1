"""Wibowo et al.'s front end, with no neural network: Viola–Jones boxes and cascaded regression."""
