import numpy as np

from jaxpose._numerics.padding import round_up_size


def test_padding_wastes_little_and_uses_few_sizes():
    sizes = np.arange(64, 10_000)
    padded = np.array([round_up_size(int(size)) for size in sizes])
    assert ((sizes <= padded) & (padded <= 1.125 * sizes)).all()
    assert len(set(padded)) < 64
