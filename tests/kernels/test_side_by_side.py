"""Worker threads: their results, and how they stop."""

import threading
import time

import pytest

from fastnmf._base.cancel import check_cancelled
from fastnmf._kernels.threads import current_threads, run_side_by_side

TIMEOUT = 20  # seconds: only a failing test waits so long


def test_workers_run_together_on_a_kernel_thread_each_and_keep_the_order():
    together = threading.Barrier(3, timeout=TIMEOUT)

    def work(item):
        together.wait()
        return item, current_threads()

    assert list(run_side_by_side(work, range(6), 3)) == [(item, 1) for item in range(6)]


@pytest.mark.parametrize("is_nested", [False, True])
def test_an_error_stops_the_other_workers(is_nested):
    started = threading.Event()
    finished = []

    def work_for_long(item):
        started.set()
        for _ in range(1000 * TIMEOUT):
            check_cancelled()
            time.sleep(0.001)
        finished.append(item)

    def work(item):
        if item == 0:
            started.wait(TIMEOUT)
            raise ZeroDivisionError
        if is_nested:
            return list(run_side_by_side(work_for_long, [item], 1))
        return work_for_long(item)

    n_threads = threading.active_count()
    with pytest.raises(ZeroDivisionError):
        list(run_side_by_side(work, range(4), 2))
    assert not finished
    assert threading.active_count() == n_threads
    check_cancelled()
