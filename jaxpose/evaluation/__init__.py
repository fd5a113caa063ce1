"""Experiments: data sets, splits by person, scores, metrics with intervals, and a report.

Nothing is imported here, so that measuring a score file loads neither JAX nor the front end.
"""
