"""Shared fixtures. They import the front end lazily, so the core's tests run without it."""

import gc
import os
import shutil
import socket
from contextlib import contextmanager
from importlib import metadata, util
from pathlib import Path

import jax
import numpy as np
import pytest


def pytest_addoption(parser):
    words = "compile without optimising, which is most of what the tests otherwise wait for"
    parser.addoption("--unoptimised", action="store_true", help=words)


def gather_networks(directory):
    """MediaPipe's networks, the test copy of dlib's, and any in the user's own JAXPOSE_MODELS."""
    if (supplied := os.environ.get("JAXPOSE_MODELS")) and Path(supplied) != directory:
        for network in Path(supplied).glob("*face*"):
            shutil.copyfile(network, directory / network.name)
    if util.find_spec("face_recognition_models"):
        member = "face_recognition_models/models/dlib_face_recognition_resnet_model_v1.dat"
        if not (directory / Path(member).name).exists():
            package = metadata.distribution("face_recognition_models")
            shutil.copy(package.locate_file(member), directory)
    if util.find_spec("ai_edge_litert"):
        from jaxpose.frontend.runtime.downloads import (
            MEDIAPIPE_WHEEL,
            NETWORK_FILES,
            download_network,
        )

        for network in NETWORK_FILES:
            if network.source == MEDIAPIPE_WHEEL:
                download_network(network, directory)


def pytest_configure(config):
    if hasattr(config, "workerinput"):  # A worker inherits the environment that is set here.
        return
    # Before collection, since some modules find faces as they load. No test then downloads.
    gather_networks(directory := config.cache.mkdir("networks"))
    os.environ["JAXPOSE_MODELS"] = str(directory)
    if config.getoption("--unoptimised"):
        flags = ["--xla_backend_optimization_level=0", "--xla_cpu_parallel_codegen_split_count=1"]
        os.environ["XLA_FLAGS"] = " ".join([os.environ.get("XLA_FLAGS", ""), *flags]).strip()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "real_data" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(params=[np.float32, np.float64], ids=["float32", "float64"])
def dtype(request):
    """Both precisions, with no silent broadcasting between ranks."""
    with jax.enable_x64(request.param is np.float64), jax.numpy_rank_promotion("raise"):
        yield request.param


@pytest.fixture(params=[False, True], ids=["eager", "jit"])
def variant(request):
    return jax.jit if request.param else lambda function: function


@pytest.fixture
def compilations():
    """A context that lists what XLA compiles inside it."""

    @contextmanager
    def record_compilations():
        events = []

        def record_event(name, seconds, **details):
            if name.endswith("backend_compile_duration"):
                events.append(details)

        jax.monitoring.register_event_duration_secs_listener(record_event)
        try:
            yield events
        finally:
            jax.monitoring.unregister_event_duration_listener(record_event)

    return record_compilations


@pytest.fixture(autouse=True)
def release_memory_maps():
    """Linux allows a process 65,530 memory maps, and the suite's compiled programs take more."""
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 40_000:
        jax.clear_caches()
        gc.collect()


@pytest.fixture
def loopback():
    """An address on this machine that nothing listens at."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        return "{}:{}".format(*server.getsockname())


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """Where commands keep landmarks and compilations, in place of the user's own cache."""
    directory = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAXPOSE_CACHE", str(directory))
        yield directory


@pytest.fixture
def run(capfd, tmp_path, monkeypatch):
    """Run a command in an empty directory, for its status, output and lines of complaint."""
    from jaxpose.cli import main

    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        status = main([str(argument) for argument in arguments])
        out, err = capfd.readouterr()
        return status, out, err.splitlines()

    return run_command


@pytest.fixture(scope="session")
def real_data():
    if "JAXPOSE_DATA" not in os.environ:
        pytest.skip("JAXPOSE_DATA is not set")
    return Path(os.environ["JAXPOSE_DATA"])


@pytest.fixture(scope="session")
def models_directory():
    return Path(os.environ["JAXPOSE_MODELS"])


@pytest.fixture(scope="session")
def yunet_file(models_directory):
    if not (path := models_directory / "face_detection_yunet_2023mar.onnx").exists():
        pytest.skip("JAXPOSE_MODELS names no directory that contains YuNet")
    return path


@pytest.fixture(scope="session")
def recognizer():
    from jaxpose.recognition import load_model

    return load_model()


@pytest.fixture(scope="session")
def portraits(tmp_path_factory):
    """A gallery directory of synthetic people 0, 1 and 2, as p0, p1 and p2."""
    from jaxpose.frontend.media.photos import write_photo
    from jaxpose.frontend.synthetic import person

    directory = tmp_path_factory.mktemp("portraits")
    for seed in range(3):
        write_photo(directory / f"p{seed}" / "front.jpg", person(seed).draw(side=400))
    return directory


@pytest.fixture(scope="session")
def gallery(recognizer, portraits):
    return recognizer.enroll(portraits)


@pytest.fixture(scope="session")
def gallery_file(recognizer, portraits, tmp_path_factory):
    """Of the same people. Copy it before any change."""
    from jaxpose.gallery.enrolment import enroll

    enroll(recognizer, portraits, path := tmp_path_factory.mktemp("gallery") / "g.db")
    return path


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """Two seconds: person 0 throughout on the left, and stranger 4 from 0.75 s on the right."""
    from jaxpose.frontend.media.encoding import write_video
    from jaxpose.frontend.synthetic import person
    from jaxpose.frontend.synthetic.scenes import Appearance, render_scene

    path = tmp_path_factory.mktemp("clip") / "clip.mp4"
    write_video(
        path,
        render_scene([Appearance(person(0), 0, 0, 2, 25), Appearance(person(4), 1, 0.75, 2, 20)]),
    )
    return path


@pytest.fixture(scope="session")
def training_directory(tmp_path_factory):
    """Twelve other synthetic people at five yaws, with no labels but their names."""
    from jaxpose.frontend.media.photos import write_photo
    from jaxpose.frontend.synthetic import person

    directory = tmp_path_factory.mktemp("training")
    for seed in range(100, 112):
        for yaw in (-65, -35, 0, 40, 70):
            write_photo(directory / f"p{seed}" / f"{yaw}.jpg", person(seed).draw(yaw, 256))
    return directory
