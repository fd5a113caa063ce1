import numpy as np
import pytest
import safetensors.numpy

from jaxpose._io.files import write_atomically
from jaxpose.data import SHIPPED_MODELS
from jaxpose.errors import StorageError
from jaxpose.recognition import load_config, load_model

DEFAULT_MODEL = SHIPPED_MODELS["default"]


@pytest.mark.parametrize("name", SHIPPED_MODELS)
def test_a_shipped_model_is_small_follows_its_config_and_credits_its_data(name):
    assert SHIPPED_MODELS[name].stat().st_size < 10e6
    assert load_model(name).config == load_config(name)
    with safetensors.safe_open(SHIPPED_MODELS[name], "numpy") as file:
        assert all(who in file.metadata()["credit"] for who in ("DeBruine", "Huang", "Sengupta"))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: data[:-100], "damaged"),
        (lambda data: data[:-50_000] + b"flip" + data[-49_996:], "checksum"),
        (lambda data: data.replace(b'"version":"2"', b'"version":"3"'), "format 3 is later"),
        (lambda data: safetensors.numpy.save({"w": np.ones(2)}), "not a jaxpose model"),
    ],
)
def test_a_damaged_or_later_model_is_rejected(tmp_path, spoil, cause):
    (tmp_path / "m").write_bytes(spoil(DEFAULT_MODEL.read_bytes()))
    with pytest.raises(StorageError, match=cause):
        load_model(tmp_path / "m")


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    (tmp_path / "m").write_text("old")
    with (
        pytest.raises(StorageError, match="no space"),
        write_atomically(tmp_path / "m") as temporary,
    ):
        temporary.write_text("half")
        raise OSError(28, "No space left on device")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("m", "old")]
