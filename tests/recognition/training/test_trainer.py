import chex
import jax
import numpy as np
import pytest

from jaxpose import latent
from jaxpose.recognition.training.trainer import Trainer
from tests.latent import oracle

DATA = oracle.draw_people(oracle.make_true_model("plda", np.float32), 20)[:2]


def fit_model(trainer, data=DATA, **settings):
    def load_model(leaves):
        return latent.LatentModel(**leaves)

    settings |= {"iterations": 8, "identity_factors": 2, "within_factors": 1}
    return trainer.fit(latent.fit, load_model, jax.random.key(0), *data, **settings)


def test_an_interrupted_fit_goes_on_from_its_last_iteration(tmp_path):
    shares = []

    def stop_after_three(share):
        shares.append(share)
        if len(shares) == 3:
            raise KeyboardInterrupt

    trainer = Trainer(stop_after_three, checkpoints=tmp_path, interval=0)
    with pytest.raises(KeyboardInterrupt):
        fit_model(trainer)
    chex.assert_trees_all_equal(fit_model(trainer), fit_model(trainer), fit_model(Trainer()))
    assert [8 * share for share in shares[3:]] == [3, 1, 1, 1, 1, 1, 8]


@pytest.mark.parametrize("change", [{"ridge": 2.0}, {"data": (2 * DATA[0], DATA[1])}])
def test_a_checkpoint_of_another_fit_is_not_used(tmp_path, change):
    fit_model(trainer := Trainer(checkpoints=tmp_path))
    chex.assert_trees_all_equal(fit_model(trainer, **change), fit_model(Trainer(), **change))
