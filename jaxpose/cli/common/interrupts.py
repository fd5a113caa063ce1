"""Ctrl-C: the first may let a command save its results, and the second always ends the process."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

INTERRUPTED_STATUS = 128 + signal.SIGINT


@contextmanager
def exit_on_second_interrupt() -> Iterator[None]:
    """A thread counts the signals, since no Python handler runs while a library call blocks."""
    if os.name != "posix" or threading.current_thread() is not threading.main_thread():
        yield
        return
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    previous = signal.set_wakeup_fd(writer)
    threading.Thread(target=_count_interrupts, args=[reader], daemon=True).start()
    try:
        yield
    finally:
        signal.set_wakeup_fd(previous)
        os.close(writer)


@contextmanager
def defer_interrupt() -> Iterator[threading.Event]:
    """Inside, Ctrl-C only sets the event."""
    interrupted = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield interrupted
        return

    def handle_signal(*_: object) -> None:
        interrupted.set()
        signal.signal(signal.SIGINT, previous)

    previous = signal.signal(signal.SIGINT, handle_signal)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, previous)


def _count_interrupts(reader: int) -> None:
    interrupt_count = 0
    while signal_numbers := os.read(reader, 64):
        interrupt_count += signal_numbers.count(signal.SIGINT)
        if interrupt_count > 1:
            os._exit(INTERRUPTED_STATUS)
    os.close(reader)
