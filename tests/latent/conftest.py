import pytest

from tests.latent import oracle


@pytest.fixture(params=oracle.SIZES)
def model(request, dtype):
    return oracle.make_true_model(request.param, dtype)
