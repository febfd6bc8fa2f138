"""What was built, and what runs."""

import platform

import numpy as np

from fastnmf import _kernels
from fastnmf._kernels.threads import count_threads

__version__: str = _kernels.runtime.VERSION


def show_config() -> None:
    """Print the version, the kernel build that runs, and the default number of threads."""
    print(f"fastnmf {__version__}")
    print(f"kernels: {_kernels.build} (usable here: {', '.join(_kernels.USABLE_BUILDS)})")
    print(f"threads: {count_threads(None)} (OpenMP: {'yes' if _kernels.runtime.OPENMP else 'no'})")
    print(f"Python {platform.python_version()}, NumPy {np.__version__}, {platform.machine()}")
