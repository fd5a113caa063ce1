"""Labelled photos, the faces in them, and their features as arrays."""
