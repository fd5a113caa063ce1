"""The accuracy and robustness measurements that `scripts/measure.py` runs."""
