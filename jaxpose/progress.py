"""The progress callback of long operations. Only the command line displays it."""

from collections.abc import Callable

type Progress = Callable[[str, float, float | None], object]
"""Called with a task's name, the amount done, and the total if that is known."""


def ignore_progress(task: str, done: float, total: float | None) -> None:
    """The `Progress` that reports nothing."""
