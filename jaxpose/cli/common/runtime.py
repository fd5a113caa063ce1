"""Process-wide JAX settings: the device, distributed hosts and the compilation cache.

JAX is imported on use, so that `--help` is fast.
"""

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from jaxpose.cli.common.compilation_cache import enable_compilation_cache
from jaxpose.errors import DeviceError


class Cluster(NamedTuple):
    coordinator: str
    hosts: int
    host: int


@contextmanager
def configure_runtime(device: str | None = None, cluster: Cluster | None = None) -> Iterator[None]:
    """Configure JAX, and suspend garbage collection for the imports inside the block."""
    # Imports create no garbage, and collection would take a fifth of their time.
    gc.disable()
    try:
        _initialise_jax(device, cluster)
        yield
        gc.freeze()
    finally:
        gc.enable()


def describe_devices(devices: Sequence[Any] | None = None) -> str:
    """Describe `devices` or the default device, as "cpu" or "8 × NVIDIA H100 of 2 hosts"."""
    import jax

    used = devices or jax.local_devices()[:1]
    hosts = len({device.process_index for device in used})
    count = f"{len(used)} × " if len(used) > 1 else ""
    return count + used[0].device_kind + (f" of {hosts} hosts" if hosts > 1 else "")


def _initialise_jax(device: str | None, cluster: Cluster | None) -> None:
    # NumPy's idle threads otherwise spin for a tenth of a second, on cores that others need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")
    import jax

    if device == "cpu":
        jax.config.update("jax_platforms", "cpu")
    enable_compilation_cache()
    if cluster:
        # By default the coordinator would listen on every interface.
        jax.distributed.initialize(
            *cluster,
            cluster_detection_method="deactivate",
            coordinator_bind_address=cluster.coordinator,
        )
    if device and (found := jax.default_backend()) != device:
        raise DeviceError(
            f"--device {device}: JAX finds no {device.upper()} and would use the {found.upper()}; "
            "install JAX's build for that device, and its driver"
        )
