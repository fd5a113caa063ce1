"""Metrics with confidence intervals, from the trials of an experiment or a score file."""
