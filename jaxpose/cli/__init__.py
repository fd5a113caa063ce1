"""The `jaxpose` command: arguments and printing only."""

import logging
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import typer

from jaxpose._io.files import describe_error
from jaxpose.cli.app import app
from jaxpose.cli.common.compilation_cache import handle_cache_warning
from jaxpose.cli.common.interrupts import exit_on_second_interrupt
from jaxpose.cli.output.terminal import print_error
from jaxpose.errors import FallbackWarning, JaxposeError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The status is 1 if any input failed, and 2 for a usage error."""
    # JAX otherwise warns about accelerators that it finds and cannot use.
    logging.getLogger("jax").setLevel(logging.ERROR)
    arguments = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        with exit_on_second_interrupt(), _route_warnings():
            return app(arguments, prog_name="jaxpose", standalone_mode=False) or 0
    except JaxposeError as error:
        print_error(str(error))
        return 1
    except OSError as error:
        print_error(
            f"{error.filename}: {describe_error(error)}"
            if error.filename
            else describe_error(error)
        )
        return 1
    except typer.TyperException as error:
        print_error(" ".join(error.format_message().split()))
        return error.exit_code


@contextmanager
def _route_warnings() -> Iterator[None]:
    """Show a `FallbackWarning` as one line, act on the compilation cache's, and show any other."""
    with warnings.catch_warnings(action="always", category=FallbackWarning):
        show_usual = warnings.showwarning

        def show_warning(message: Warning | str, *details: Any, **options: Any) -> None:
            if isinstance(message, FallbackWarning):
                print_error(str(message))
            elif not handle_cache_warning(str(message)):
                show_usual(message, *details, **options)

        warnings.showwarning = show_warning
        yield
