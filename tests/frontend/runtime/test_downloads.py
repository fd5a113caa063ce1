"""Downloads, from a loopback server and from a package index that is a local directory."""

import bz2
import hashlib
import re
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from jaxpose.errors import InstallationError
from jaxpose.frontend.runtime import downloads
from jaxpose.frontend.runtime.downloads import NetworkFile, locate_network

PACKAGED = downloads.MESH, downloads.SHORT_RANGE_DETECTOR, downloads.FULL_RANGE_DETECTOR


class QuietHandler(SimpleHTTPRequestHandler):
    faults = iter(())

    def do_GET(self):
        match next(self.faults, None):
            case "busy":
                self.send_error(503)
            case "cut":
                with self.send_head() as file:
                    self.wfile.write(file.read(9))
            case _:
                super().do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXPOSE_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("JAXPOSE_MODELS")
    monkeypatch.setattr(downloads, "_RETRY_DELAYS_SECONDS", (0, 0))


@pytest.fixture
def served(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "net.dat.bz2").write_bytes(bz2.compress(b"weights"))
    with HTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=tmp_path)) as server:
        threading.Thread(target=partial(server.serve_forever, 0.01), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/net.dat.bz2"
        yield NetworkFile("net.dat", url, hashlib.sha256(b"weights").hexdigest())
        server.shutdown()


@pytest.fixture
def wheel(tmp_path, monkeypatch, models_directory):
    """A wheel with MediaPipe's name and networks, as the only package that pip can find."""
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    monkeypatch.setenv("PIP_CONFIG_FILE", "/dev/null")
    path = tmp_path / "mediapipe-0.10.14-cp312-cp312-manylinux2014_x86_64.whl"
    with zipfile.ZipFile(path, "w") as archive:
        metadata = "Metadata-Version: 2.1\nName: mediapipe\nVersion: 0.10.14\n"
        archive.writestr("mediapipe-0.10.14.dist-info/METADATA", metadata)
        archive.writestr("mediapipe-0.10.14.dist-info/WHEEL", "Wheel-Version: 1.0\n")
        for network in PACKAGED:
            archive.write(models_directory / network.name, f"mediapipe/modules/x/{network.name}")
    return path


def test_a_file_is_downloaded_once_with_progress(served, tmp_path):
    reports, size = [], (tmp_path / "net.dat.bz2").stat().st_size
    assert locate_network(served, lambda *report: reports.append(report)).read_bytes() == b"weights"
    assert reports == [("Downloading net.dat", size, size)]
    (tmp_path / "net.dat.bz2").unlink()
    assert locate_network(served).read_bytes() == b"weights"


def test_a_truncated_copy_in_the_cache_is_replaced(served):
    locate_network(served).write_bytes(b"wei")
    assert locate_network(served).read_bytes() == b"weights"


def test_a_download_is_retried(served, monkeypatch):
    monkeypatch.setattr(QuietHandler, "faults", iter(["busy"] * 3 + ["busy", "cut"]))
    with pytest.raises(InstallationError, match="HTTP status 503"):
        locate_network(served)
    assert locate_network(served).read_bytes() == b"weights"


def test_every_source_names_a_fixed_revision():
    for network in downloads.NETWORK_FILES:
        assert re.search(r"/[0-9a-f]{40}/|==\d", network.source)


def test_a_failed_download_names_its_cause_and_leaves_no_file(served, tmp_path, loopback):
    (tmp_path / "page.bz2").write_text("<html>")
    for changes, cause in [
        ({"sha256": "0" * 64}, "wrong SHA-256"),
        ({"source": served.source + ".gone"}, "HTTP status 404"),
        ({"source": served.source.replace("net.dat", "page")}, "invalid data stream"),
        ({"source": f"http://{loopback}/net.dat"}, "the connection failed"),
    ]:
        with pytest.raises(InstallationError, match=f"cannot download net.dat from .*{cause}"):
            locate_network(served._replace(**changes))
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_nothing_is_downloaded_while_a_models_directory_is_set(served, tmp_path, monkeypatch):
    monkeypatch.setenv("JAXPOSE_MODELS", str(tmp_path))
    with pytest.raises(InstallationError, match=r"net\.dat is missing .* jaxpose download"):
        locate_network(served)
    (tmp_path / "net.dat").write_bytes(b"<html>")
    with pytest.raises(InstallationError, match="wrong SHA-256"):
        locate_network(served)
    (tmp_path / "net.dat").write_bytes(b"weights")
    assert locate_network(served) == tmp_path / "net.dat" and not (tmp_path / "cache").exists()


def test_one_download_of_the_wheel_gives_all_its_networks(wheel):
    locate_network(downloads.MESH).unlink()
    wheel.unlink()
    assert locate_network(downloads.FULL_RANGE_DETECTOR).stat().st_size > 500_000
    with pytest.raises(InstallationError, match="pip failed: No matching distribution"):
        locate_network(downloads.MESH)


def test_the_command_fetches_what_it_can_and_names_the_rest(run, wheel, served, monkeypatch):
    absent = served._replace(name="absent.dat", source=served.source + ".gone")
    monkeypatch.setattr(downloads, "NETWORK_FILES", (*PACKAGED, absent, served))
    status, out, (error,) = run("download", "networks")
    assert status == 1 and "absent.dat" in error and out.count("verified") == 4
    assert len(list(Path("networks").iterdir())) == 4
    monkeypatch.setattr(downloads, "NETWORK_FILES", (served,))
    assert run("download")[0] == 0 and Path("cache/models/net.dat").read_bytes() == b"weights"
