"""Fits over several devices and hosts. Those are set at JAX's start, so each run is a process."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import chex
import jax
import numpy as np
import pytest

from jaxpose import gmm, latent
from jaxpose._numerics import sharding
from jaxpose.errors import DataError
from tests.gmm import oracle as mixtures
from tests.latent import oracle as people

PROGRAM = """
import sys, jax, numpy as np
out, address, hosts, host = sys.argv[1:]
jax.distributed.initialize(
    address, int(hosts), int(host),
    cluster_detection_method="deactivate", coordinator_bind_address=address,
)
from tests._numerics.test_sharding import run_fits
np.savez(out, **run_fits(jax.devices()))
"""


def run_fits(devices):
    key, truth = jax.random.key(0), people.make_true_model("tplda", np.float32)
    vectors = mixtures.draw_vectors(mixtures.make_random_mixture(np.float32), (3001,))
    many, few = (
        people.draw_people(truth, 60, max_count=40),
        people.draw_people(truth, 3, max_count=9),
    )
    options = {"iterations": 3, "devices": devices}
    tied = options | {"identity_factors": 2, "within_factors": 1}
    models = {
        "mixture": gmm.fit(key, vectors, components=4, **options),
        "streamed mixture": gmm.fit(key, vectors, components=4, chunk_bytes=1000, **options),
        "scatter": latent.fit(key, *many, **tied),
        "streamed people": latent.fit(key, *many, chunk_bytes=4000, **tied),
        "fewer people than devices": latent.fit(key, *few, **tied),
    }
    return {
        name: np.concatenate([trace.objective, *map(np.ravel, jax.tree.leaves(model))])
        for name, (model, trace) in models.items()
    }


@pytest.mark.slow
def test_two_hosts_of_two_devices_each_fit_the_models_of_one_device(tmp_path, loopback):
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    hosts = [
        subprocess.Popen(
            [sys.executable, "-c", PROGRAM, tmp_path / f"{host}.npz", loopback, "2", str(host)],
            cwd=Path(__file__).parents[2],
            env=environment,
        )
        for host in range(2)
    ]
    expected = run_fits(None)
    assert [host.wait(600) for host in hosts] == [0, 0]
    first, second = (np.load(tmp_path / f"{host}.npz") for host in range(2))
    for name, values in expected.items():
        np.testing.assert_array_equal(first[name], second[name], name)
        np.testing.assert_allclose(first[name], values, rtol=2e-3, atol=2e-3, err_msg=name)


def test_threads_work_in_the_callers_precision(dtype):
    halves = np.full((2, 3), 0.1, dtype)
    assert sharding.sum_on_cores(jax.numpy.asarray, halves).dtype == dtype


def test_a_list_of_no_devices_is_rejected():
    with pytest.raises(DataError, match="one of this process's"):
        gmm.fit(jax.random.key(0), np.eye(3), components=1, devices=[])


class OneBuffer:
    """Fills the same memory for every chunk, as a reader of HDF5 may."""

    def __init__(self, vectors, *labels):
        self.vectors, self.labels = vectors, labels

    def __iter__(self):
        buffer = np.empty_like(self.vectors[0])
        for vectors, *labels in zip(self.vectors, *self.labels, strict=True):
            buffer[:] = vectors
            yield (buffer, *labels) if labels else buffer


def test_a_reader_may_reuse_its_buffer():
    key, random = jax.random.key(0), np.random.default_rng(0)
    chunks = np.float32(random.normal(size=(5, 60, 3)) + 5 * np.arange(5)[:, None, None])
    owners = np.arange(300).reshape(5, 60) // 3
    for fit, labels in [
        (partial(gmm.fit, components=4), ()),
        (partial(latent.fit, identity_factors=2, within_factors=1), (owners,)),
    ]:
        listed = list(zip(chunks, *labels, strict=True)) if labels else list(chunks)
        traces = (fit(key, data, iterations=2)[1] for data in (listed, OneBuffer(chunks, *labels)))
        np.testing.assert_array_equal(*(trace.objective for trace in traces))


def test_parallel_drivers_equal_the_pure_functions(monkeypatch):
    monkeypatch.setattr(sharding, "_MIN_THREAD_WORK", 1)
    ubm = mixtures.make_random_mixture(np.float32)
    faces, mask = mixtures.draw_vectors(ubm, (2, 500)), np.arange(500) % 3 > 0
    clients = gmm.adapt(ubm, faces)
    actual = (
        gmm.score_in_parallel(ubm, clients, faces),
        gmm.accumulate_in_parallel(ubm, faces[0], mask),
    )
    expected = gmm.score(ubm, clients, faces), gmm.statistics(ubm, faces[0], mask)
    chex.assert_trees_all_close(actual, expected, rtol=1e-4, atol=1e-3)


def test_worker_threads_inherit_the_callers_jax_settings():
    with jax.numpy_rank_promotion("raise"), pytest.raises(ValueError, match="rank"):
        list(
            sharding.map_on_cores(
                lambda size: jax.numpy.ones((2, size)) + jax.numpy.ones(size), [3, 4]
            )
        )
    with jax.debug_nans(), pytest.raises(FloatingPointError):
        list(sharding.map_on_cores(jax.numpy.log, [-1.0, -2.0]))
