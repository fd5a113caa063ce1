"""`jaxpose download`"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from jaxpose.cli.output.terminal import print_error, print_message, show_progress
from jaxpose.errors import InstallationError


def run_download(
    directory: Annotated[
        Path | None,
        Argument(metavar="[DIR]", help="For use as JAXPOSE_MODELS. Default: the user's cache."),
    ] = None,
) -> int:
    """Fetch every network now, for use with no connection."""
    from jaxpose.frontend.runtime.downloads import NETWORK_FILES, download_network, locate_network

    failure_count = 0
    for network in NETWORK_FILES:
        try:
            with show_progress() as progress:
                if directory is None:
                    path = locate_network(network, progress)
                else:
                    path = download_network(network, directory, progress)
        except InstallationError as error:
            print_error(str(error))
            failure_count += 1
        else:
            print_message(f"{path}: {path.stat().st_size / 1e6:.1f} MB, SHA-256 verified")
    if directory is not None and not failure_count:
        print_message(f"To use them with no connection, set JAXPOSE_MODELS={directory.absolute()}")
    return int(failure_count > 0)
