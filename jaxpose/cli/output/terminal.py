"""Messages, tables and progress bars. Users' text is never read as markup or control codes."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich import progress as bars
from rich.cells import cell_len
from rich.console import Console

from jaxpose.progress import Progress


def print_message(line: str = "") -> None:
    try:
        sys.stdout.write(_escape_text(line) + "\n")
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has closed the pipe, as `head` does. Output files must still be written.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def print_error(message: str) -> None:
    sys.stderr.write(f"jaxpose: {_escape_text(message)}\n")


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Aligned columns, with one line per row at any terminal width, so that `grep` works."""
    lines = [[_escape_text(cell) for cell in line] for line in (headings, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (
            cell + " " * (size - cell_len(cell)) for cell, size in zip(line, widths, strict=True)
        )
        print_message("  " + "  ".join(cells).rstrip())


@contextmanager
def show_progress() -> Iterator[Progress]:
    """A bar for each task that is reported, on standard error if that is a terminal."""
    console = Console(stderr=True)
    tasks: dict[str, bars.TaskID] = {}
    with bars.Progress(
        console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as display:

        def update_task(task: str, done: float, total: float | None) -> None:
            if task not in tasks:
                tasks[task] = display.add_task(task, total=total)
            display.update(tasks[task], completed=done, total=total)

        yield update_task


def _escape_text(text: str) -> str:
    shown = (f"\\x{ord(c):02x}" if c < " " or "\x7f" <= c < "\xa0" else c for c in text)
    encoding = sys.stdout.encoding or "utf-8"
    return "".join(shown).encode(encoding, "backslashreplace").decode(encoding)
