import subprocess
import sys
import threading
from itertools import count, islice

import pytest

from jaxpose._numerics.threads import CORE_COUNT, map_parallel, prefetch_items


def raise_error():
    yield from range(3)
    raise KeyError


def test_map_parallel_keeps_the_order_and_reads_only_a_little_ahead():
    numbers = count()
    assert list(islice(map_parallel(lambda n: n * n, numbers), 5)) == [0, 1, 4, 9, 16]
    assert next(numbers) <= 6 + 2 * CORE_COUNT


def test_a_nested_spread_does_not_wait_for_the_pool():
    assert list(map_parallel(lambda n: sum(map_parallel(abs, [-n, n])), range(99))) == list(
        range(0, 198, 2)
    )


def test_ahead_gives_every_item_before_an_error():
    seen = []
    with pytest.raises(KeyError):
        seen.extend(prefetch_items(raise_error(), 8))
    assert seen == [0, 1, 2]


def test_ahead_stops_its_thread_when_the_reader_leaves():
    before, items = threading.active_count(), prefetch_items(count(), 2)
    assert next(items) == 0
    items.close()
    assert threading.active_count() == before


def test_map_parallel_works_on_a_thread_that_outlives_the_program():
    program = (
        "import threading; from jaxpose._numerics.threads import map_parallel\n"
        "def late(): threading.main_thread().join(); "
        "print(sum(map_parallel(abs, [-1, -2, -3])))\n"
        "threading.Thread(target=late).start()"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "6\n"
