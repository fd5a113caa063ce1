"""Streams on made-up vectors, in which a person and a yaw each move every block."""

import jax
import numpy as np
import pytest

from jaxpose import gmm, normalisation
from jaxpose.errors import DataError
from jaxpose.poses import bin_yaw
from jaxpose.recognition.data.rows import Observations, Rows
from jaxpose.recognition.decision.trials import score_held_out_people
from jaxpose.recognition.streams import GmmStream, LatentStream, TrainedStream, train_stream
from jaxpose.recognition.training.trainer import Trainer

RANDOM = np.random.default_rng(0)
PEOPLE, TURN = RANDOM.normal(size=(40, 4, 3)) * 0.5, RANDOM.normal(size=(4, 3)) / 40
CLUSTERS = 12 * np.eye(4, 3)
GMM = {"feature": "", "components": 4, "iterations": 3, "angles": (-60, 0, 30, 60)}


def make_faces(people, yaws):
    """One face of each person at each yaw, and whose each is."""
    owners, yaws = np.repeat(people, len(yaws)), np.tile(yaws, len(people)).astype(np.float32)
    centres = np.tile(CLUSTERS + PEOPLE[owners] + yaws[:, None, None] * TURN, (1, 50, 1))
    vectors = centres + np.random.default_rng(len(owners)).normal(size=centres.shape)
    poses, mask = np.array([bin_yaw(yaw) for yaw in yaws]), np.ones(centres.shape[:2], bool)
    rows = Rows(vectors.astype(np.float32), mask, np.arange(len(yaws)), poses, yaws)
    return rows, owners - owners.min()


def make_trained_stream(settings, training=None):
    training = training or make_faces(np.arange(30), [-60, 0, 30, 60])
    return train_stream(jax.random.key(0), settings, *training, Trainer())


def rank_one(stream, enrolled_at=0):
    clients = stream.enroll(*make_faces(np.arange(30, 40), [enrolled_at]))
    probes, owners = make_faces(np.arange(30, 40), [-60, -30, 45, 60])
    return np.mean(stream.score(clients, probes).argmax(1) == owners)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "mls"},
        {"method": "ubmdiff", "exact": False},
        {"method": "full-mllr"},
        {"models": "extended", "extended_angles": (-60, -30, 0, 45, 60)},
    ],
    ids=str,
)
def test_synthesis_recognises_turned_faces(options):
    assert rank_one(make_trained_stream(GmmStream(**GMM, **options))) >= 0.85


def test_frontal_models_do_not():
    assert rank_one(make_trained_stream(GmmStream(**GMM, models="frontal"))) < 0.7


def test_a_turned_photo_enrols_too():
    assert rank_one(make_trained_stream(GmmStream(**GMM)), enrolled_at=-50) >= 0.95


def test_a_probe_meets_the_model_from_the_nearest_enrolled_pose():
    stream, (rows, owners) = (
        make_trained_stream(GmmStream(**GMM)),
        make_faces(np.arange(30, 40), [0, 60]),
    )
    probes, _ = make_faces(np.arange(30, 40), [-60, 0])
    mixed, frontal, turned = (
        stream.score(stream.enroll(rows.select(keep), owners[keep]), probes)
        for keep in ((rows.yaw == 0) | (owners < 5), rows.yaw == 0, rows.yaw == 60)
    )
    has_turned = (probes.pose == 2)[:, None] & (np.arange(10) < 5)
    np.testing.assert_allclose(mixed, np.where(has_turned, turned, frontal), atol=1e-4)


@pytest.mark.parametrize(
    ("method", "for_clients", "for_views"),
    [
        ("mls", gmm.MLS(), gmm.MLS()),
        ("diagonal-mllr", gmm.MLLR(8, diagonal=True), gmm.MLLR(8, diagonal=True)),
        ("full-mllr", gmm.MLLR(1), gmm.MLLR(1)),
        ("ubmdiff", gmm.MAP(anchored=True), gmm.MAP(anchored=True, variances=True)),
        ("map", gmm.MAP(), gmm.MAP(variances=True)),
    ],
)
def test_each_method_pairs_the_adaptations_that_the_docs_list(method, for_clients, for_views):
    stream = GmmStream(feature="", method=method)
    assert (stream.choose_method(False), stream.choose_method(True)) == (for_clients, for_views)


def test_the_only_two_frontal_people_are_not_held_out_together():
    rows, owners = make_faces(np.arange(10), [0, 60])
    keep = (rows.yaw == 60) | (owners % 2 == 0) & (owners < 4)
    seen = Observations.from_rows({"": rows}).select(keep)
    streams, people = [GmmStream(**GMM)], owners[keep]
    blocks = score_held_out_people(
        jax.random.key(0), streams, seen, people, 0 * people, 2, Trainer()
    )
    assert [(block.faces.poses == 0).sum() for block in blocks] == [1, 1]


def test_a_bin_learns_at_its_mean_yaw_and_needs_several_people():
    rows, owners = make_faces(np.arange(30), [3, 35, 60])
    keep = (rows.yaw < 60) | (owners < 4)
    stream = make_trained_stream(GmmStream(**GMM), (rows.select(keep), owners[keep]))
    assert stream.model.views.angles.tolist() == [0, 35]
    with pytest.raises(DataError, match="needs frontal faces"):
        make_trained_stream(GmmStream(**GMM), make_faces(np.arange(30), [18, 60]))


@pytest.mark.parametrize("backend", ["gmm", "latent"])
def test_normalisation_is_the_same_for_every_back_end(backend):
    def observe_people(rows, owners):
        patches = rows._replace(vectors=rows.vectors[:, :4].reshape(-1, 1, 12))
        return (rows if backend == "gmm" else patches), owners

    options = {"normalisation": "s", "cohort": 6}
    latent = LatentStream(feature="", identity_factors=4, within_factors=0, **options)
    settings = GmmStream(**GMM, **options) if backend == "gmm" else latent
    stream = make_trained_stream(settings, observe_people(*make_faces(np.arange(30), [0, 30, 60])))
    plain = TrainedStream(settings, stream.model)
    people, (probes, _) = (
        observe_people(*make_faces(np.arange(30, 40), [0])),
        observe_people(*make_faces(np.arange(30, 40), [30])),
    )
    clients, cohort = plain.enroll(*people), stream.cohort_faces
    frontal, alike = cohort.select(cohort.pose == 0), cohort.select(cohort.pose == 1)
    expected = normalisation.s_norm(
        plain.score(clients, probes),
        plain.score(clients, alike),
        plain.score(plain.enroll(frontal, np.arange(6)), probes),
    )
    np.testing.assert_allclose(stream.score(stream.enroll(*people), probes), expected, atol=1e-3)


def test_t_normalisation_keeps_no_training_face():
    stream = make_trained_stream(GmmStream(**GMM, normalisation="t"))
    assert stream.cohort_faces is None and stream.cohort_templates.models.batch_shape == (30,)
