"""`jaxpose clear-cache`"""

import shutil

from jaxpose._io.files import COMPILATION_CACHE, LANDMARK_CACHE_PREFIX, get_cache_directory
from jaxpose.cli.output.terminal import print_message


def run_clear_cache() -> int:
    """Delete the cached landmarks and compiled programs."""
    # JAXPOSE_CACHE may name any directory, so only jaxpose's own entries are deleted.
    directory = get_cache_directory()
    for own in (
        *directory.glob(LANDMARK_CACHE_PREFIX + "[0-9a-f]" * 16),
        *directory.glob(COMPILATION_CACHE),
    ):
        shutil.rmtree(own)
    print_message(f"Cleared the landmarks and compiled programs in {directory}")
    return 0
