"""JAX's persistent cache of compiled programs: private, bounded, and repaired when damaged."""

import os
import re
from contextlib import suppress

from jaxpose._io.files import COMPILATION_CACHE, get_cache_directory

MAX_CACHE_BYTES = 200_000_000


def enable_compilation_cache() -> None:
    """Unless the user has set one up, or others can write there, since JAX runs what it finds."""
    import jax

    if jax.config.values["jax_compilation_cache_dir"]:
        return
    directory = get_cache_directory() / COMPILATION_CACHE
    with suppress(OSError):
        directory.mkdir(0o700, parents=True, exist_ok=True)
        status = directory.stat()
        if os.name != "posix" or (status.st_uid == os.getuid() and not status.st_mode & 0o022):
            jax.config.update("jax_compilation_cache_dir", str(directory))
            jax.config.update("jax_compilation_cache_max_size", MAX_CACHE_BYTES)
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def handle_cache_warning(message: str) -> bool:
    """Return whether it is JAX's warning about a cache entry, and delete an unreadable one.

    JAX then compiles the program again, but would never overwrite the truncated entry.
    """
    match = re.match(r"Error (\w+) persistent compilation cache entry for '(.*?)'", message)
    if match and match[1] == "reading":
        with suppress(OSError):
            for entry in (get_cache_directory() / COMPILATION_CACHE).iterdir():
                if entry.name.startswith(f"{match[2]}-"):
                    entry.unlink()
    return bool(match)
