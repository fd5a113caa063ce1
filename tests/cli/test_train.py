"""`scripts/train.py` as real processes: on two hosts, and killed."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from jaxpose.recognition import load_model

pytestmark = pytest.mark.slow
SCRIPT = Path(__file__).parents[2] / "scripts" / "train.py"
CONFIG = """
[features]
pixels = { size = [16, 16] }
blocks = { kind = "dctmod2", size = [24, 24], overlap = 4 }

[streams.tied]
feature = "pixels"
identity_factors = 3
within_factors = 2

[streams.mixture]
feature = "blocks"
backend = "gmm"
components = 4
iterations = 5
angles = [0, 40]
"""


@pytest.fixture(scope="module")
def train(training_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("scale")
    (directory / "both.toml").write_text(CONFIG)
    rows = [f"{p},{p.parent.name}" for p in sorted(training_directory.glob("p10[0-3]/*"))]
    (directory / "people.csv").write_text("\n".join(["path,identity", *rows]))

    def start_process(out, *options):
        arguments = [
            directory / "people.csv",
            "--config",
            directory / "both.toml",
            "--out",
            out,
            *options,
        ]
        return subprocess.Popen(
            [sys.executable, SCRIPT, *map(str, arguments), "--device", "cpu"],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    return start_process


@pytest.fixture(scope="module")
def alone(train, tmp_path_factory):
    out = tmp_path_factory.mktemp("alone") / "model"
    assert "on cpu; saved" in train(out).communicate()[0]
    return load_file(out)


def run_on_two_hosts(train, out, address, *options):
    cluster = "--coordinator", address, "--hosts", 2, "--host"
    hosts = [train(f"{out}{host}", *cluster, host, *own) for host, own in enumerate(options)]
    return [(*host.communicate(timeout=600), host.returncode) for host in hosts]


def run_until_killed(train, out, checkpoint):
    """Once two fits are saved. Their files are returned."""
    process = train(out, "--checkpoint", checkpoint)
    while len(saved := list(checkpoint.glob("*/" + "?" * 64))) < 2 and process.poll() is None:
        time.sleep(0.01)
    process.kill()
    process.communicate()
    assert not out.exists()
    return saved


def test_a_killed_run_resumes_to_the_same_model(train, alone, tmp_path):
    (tmp_path / "mine.txt").touch()
    saved = run_until_killed(train, tmp_path / "model", tmp_path)
    assert os.name != "posix" or {file.stat().st_mode & 0o077 for file in saved} == {0}
    saved[0].write_bytes(saved[0].read_bytes()[:-9])
    assert train(tmp_path / "model", "--checkpoint", tmp_path).communicate()[1] == ""
    np.testing.assert_equal(load_file(tmp_path / "model"), alone)
    assert {file.name for file in tmp_path.iterdir()} == {"mine.txt", "model"}


def test_two_hosts_resume_from_the_firsts_checkpoint_and_train_the_model_of_one(
    train, alone, tmp_path, loopback
):
    run_until_killed(train, tmp_path / "model0", tmp_path / "first")
    options = (["--checkpoint", tmp_path / name] for name in ("first", "second"))
    for out, errors, status in run_on_two_hosts(train, tmp_path / "model", loopback, *options):
        assert (status, errors) == (0, "") and "on 2 × cpu of 2 hosts" in out
    assert load_model(tmp_path / "model0") and not (tmp_path / "model1").exists()
    shared = load_file(tmp_path / "model0")
    # On four people the network's weights decay to zero, which leaves its biases with no effect.
    assert np.abs(shared["decision/hidden_weights"]).max() < 1e-6
    del shared["decision/hidden_biases"]
    for name, values in shared.items():
        np.testing.assert_allclose(values, alone[name], rtol=5e-3, atol=5e-3, err_msg=name)


def test_hosts_with_different_inputs_both_report_an_error(train, tmp_path, loopback):
    for _, errors, status in run_on_two_hosts(train, tmp_path / "m", loopback, [], ["--seed", 1]):
        assert status == 1 and "the hosts differ" in errors
