"""What must not matter to a score, on cases drawn from fixed seeds."""

from dataclasses import replace

import jax
import numpy as np
import pytest

from jaxpose import gmm, latent
from jaxpose.frontend.synthetic import person
from jaxpose.recognition import Subjects, find_subjects
from tests.gmm import oracle as mixtures
from tests.latent import oracle as people

KEY = jax.random.key(0)
pytestmark = pytest.mark.parametrize("seed", range(4))


def list_spellings(random, count):
    """Distinct names that sort in a random order."""
    return np.array([f"{random.choice(list('aÉ0김 '))}{n}" for n in random.permutation(count) * 7])


def pad_randomly(random, vectors, axis=0):
    """With rubbish at random places along that axis, and the mask that leaves it out."""
    count = vectors.shape[axis]
    mask = random.permutation(np.arange(count + 9) < count)
    rubbish = np.take(vectors, np.cumsum(mask) - 1, axis)
    np.moveaxis(rubbish, axis, 0)[~mask] = random.choice([np.nan, np.inf, 1e30])
    return rubbish, mask


def test_latent_scores_ignore_chunks_padding_order_and_spelling(seed):
    random, truth = np.random.default_rng(seed), people.make_true_model("tplda", np.float32)
    training, enrolment = people.draw_people(truth, 40, seed), people.draw_people(truth, 6, 99)
    probes, _, probe_poses = people.draw_people(truth, 4, 98)
    options = {"identity_factors": 3, "within_factors": 2, "iterations": 4}
    model, _ = latent.fit(KEY, *training, **options)
    expected = latent.score(model, latent.enroll(model, *enrolment), probes, probe_poses)

    names, views = list_spellings(random, 40), list_spellings(random, 3)

    def relabel_people(vectors, owners, poses):
        order = random.permutation(len(vectors))
        return vectors[order], names[owners[order]], views[poses[order]]

    size = int(random.integers(800, 3000))
    model, _ = latent.fit(KEY, *relabel_people(*training), chunk_bytes=size, **options)
    templates, (rubbish, mask) = (
        latent.enroll(model, *relabel_people(*enrolment)),
        pad_randomly(random, probes),
    )
    scores = latent.score(model, templates, rubbish, views[probe_poses[np.cumsum(mask) - 1]], mask)
    columns = [templates.names.index(name) for name in names[:6]]
    np.testing.assert_allclose(scores[mask][:, columns], expected, rtol=2e-3, atol=2e-3)


def test_mixture_scores_ignore_chunks_padding_order_and_spelling(seed):
    random, start = np.random.default_rng(seed), mixtures.make_random_mixture(np.float32, seed=seed)
    background, faces = (
        mixtures.draw_vectors(start, (2000,)),
        mixtures.draw_vectors(start, (6, 80), shift=0.5),
    )
    owners, method = np.arange(6) // 2, [gmm.MAP(), gmm.MLS()][seed % 2]
    ubm, _ = gmm.fit(KEY, background, start=start, iterations=3)
    expected = gmm.score(ubm, gmm.adapt(ubm, faces, owners, method=method), faces)

    chunks = np.split(random.permutation(background), np.sort(random.integers(0, 2000, 2)))
    ubm, _ = gmm.fit(KEY, chunks, start=start, iterations=3, chunk_bytes=6000)
    names, order = list_spellings(random, 3), random.permutation(6)
    rubbish, mask = pad_randomly(random, random.permutation(faces[order], axis=1), axis=1)
    masks = np.tile(mask, (6, 1))
    clients = gmm.adapt(ubm, rubbish, names[owners[order]], masks, method=method)
    scores = gmm.score(ubm, clients, rubbish, masks)
    np.testing.assert_allclose(scores, expected[order][:, np.argsort(names)], rtol=2e-3, atol=2e-3)


def test_a_mirrored_face_has_the_opposite_yaw_and_is_the_same_person(seed, recognizer, gallery):
    random = np.random.default_rng(seed)
    for who, yaw in enumerate(random.uniform(-70, 70, 3)):
        photo = person(who).draw(yaw)
        (face,), (mirrored,) = (recognizer.identify(p, gallery) for p in (photo, photo[:, ::-1]))
        assert mirrored.yaw == pytest.approx(-face.yaw, abs=4)
        assert mirrored.candidates[0].identity == face.candidates[0].identity == f"p{who}"
        assert mirrored.candidates[0].score == pytest.approx(
            face.candidates[0].score, rel=0.25, abs=1
        )


def test_a_gallerys_order_and_spelling_change_no_score(seed, recognizer, portraits):
    random, found = np.random.default_rng(seed), find_subjects(portraits).found
    names, probe = list_spellings(random, 3).tolist(), person(seed).draw(random.uniform(-60, 60))
    renamed = [
        found[i]._replace(sample=replace(found[i].sample, identity=names[i]))
        for i in random.permutation(3)
    ]
    plain, other = (
        recognizer.identify(probe, recognizer.enroll(Subjects(each)))[0].candidates
        for each in (found, renamed)
    )
    assert [names[int(c.identity[1])] for c in plain] == [c.identity for c in other]
    assert [c.score for c in plain] == pytest.approx([c.score for c in other], abs=1e-3)
