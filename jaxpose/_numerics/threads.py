"""A thread pool for work that releases the GIL: XLA, NumPy, networks and image operations."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice

_USABLE = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
CORE_COUNT = min(_USABLE or 1, 16)

_NAME = "jaxpose-worker"
_POOL = ThreadPoolExecutor(CORE_COUNT, _NAME)


def map_parallel[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """An ordered `map` on the pool, which runs a few items ahead of its consumer.

    A nested call runs serially, since a worker that waited for the pool could deadlock.
    """
    items = iter(items)
    first = list(islice(items, 2))
    if len(first) < 2 or threading.current_thread().name.startswith(_NAME):
        yield from map(function, chain(first, items))
        return
    pending: deque[Future[Result]] = deque()
    for item in chain(first, items):
        pending.append(_submit_task(function, item))
        if len(pending) > 2 * CORE_COUNT:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def _submit_task[Item, Result](function: Callable[[Item], Result], item: Item) -> Future[Result]:
    try:
        return _POOL.submit(function, item)
    except RuntimeError:  # The main thread has ended, and Python has closed every pool.
        done: Future[Result] = Future()
        done.set_result(function(item))
        return done


def prefetch_items[Item](items: Iterable[Item], count: int) -> Iterator[Item]:
    """Iterate `items` on a background thread, up to `count` items ahead."""
    boxed = ([item] for item in items)
    end: list[Item] = []
    with ThreadPoolExecutor(1) as maker:
        pending = deque(maker.submit(next, boxed, end) for _ in range(count))
        while box := pending.popleft().result():
            pending.append(maker.submit(next, boxed, end))
            yield box[0]
