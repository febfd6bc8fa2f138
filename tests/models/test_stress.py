"""A quick share of stress.py, and sizes that memory cannot hold."""

import sys

import pytest
from helpers import MODELS, run_python


@pytest.mark.skipif(sys.platform != "linux", reason="stress.py and the cap use Linux's limits")
class TestOnLinux:
    def test_hard_inputs(self):
        import stress

        assert not stress.main(2 * len(MODELS))

    def test_a_cap_on_memory_gives_a_memory_error(self):
        calls = [
            "nsnmf(np.broadcast_to(1.0, (10**4, 10**5)), 2)",
            "nsnmf(np.ones((3, 10**6)), 4096)",
            "snpa(np.ones((3, 10**6)), 512)",
            "nmf(scipy.sparse.coo_array((2 * 10**9, 2 * 10**9)), 2)",
        ]
        done = run_python(
            "import resource, fastnmf, numpy as np, scipy.sparse\n"
            "fastnmf.nsnmf(np.ones((300, 300)), 2, max_iter=1, tol=0)\n"
            "used = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize()\n"
            "resource.setrlimit(resource.RLIMIT_AS, (used + 2**31, used + 2**31))\n"
            + "".join(
                f"try: fastnmf.{call}\nexcept MemoryError: print('refused')\n" for call in calls
            )
        )
        assert (done.stdout.split(), done.stderr) == (len(calls) * ["refused"], "")
