"""A quick share of stress.py, and sizes that memory cannot hold."""

import sys

import pytest
from helpers import run_python


@pytest.mark.skipif(sys.platform != "linux", reason="stress.py and the cap use Linux's limits")
class TestOnLinux:
    def test_hard_inputs(self):
        import stress

        assert not stress.main(130)

    @pytest.mark.parametrize(
        "call",
        [
            "nsnmf(np.broadcast_to(1.0, (10**5, 10**5)), 2)",
            "nsnmf(np.ones((3, 10**6)), 4096)",
            "sqrt_minvol(np.ones((3, 10**7)), 512)",
            "nmf(scipy.sparse.coo_array((2 * 10**9, 2 * 10**9)), 2)",
        ],
    )
    def test_a_cap_on_memory_gives_a_memory_error(self, call):
        done = run_python(
            "import resource, fastnmf, numpy as np, scipy.sparse\n"
            "fastnmf.nsnmf(np.ones((300, 300)), 2)\n"
            "used = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize()\n"
            "resource.setrlimit(resource.RLIMIT_AS, (used + 2**31, used + 2**31))\n"
            f"fastnmf.{call}"
        )
        assert done.returncode == 1
        assert "MemoryError" in done.stderr.splitlines()[-1]
