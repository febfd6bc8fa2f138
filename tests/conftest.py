import os
from pathlib import Path

import numpy as np
import pytest
from helpers import using_build

from fastnmf import _kernels

NO_HDF5 = "needs HDF5, and h5py has no build for Python 3.15 yet"


@pytest.fixture(params=_kernels.USABLE_BUILDS)
def build(request):
    """Run the test on every build that this CPU can run."""
    with using_build(request.param):
        yield


@pytest.fixture(params=[np.float64, np.float32])
def dtype(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(2006)


@pytest.fixture(scope="session")
def h5py():
    return pytest.importorskip("h5py", reason=NO_HDF5)


@pytest.fixture(scope="session")
def anndata():
    """The anndata module, which cannot be installed without h5py."""
    return pytest.importorskip("anndata", reason=NO_HDF5)


@pytest.fixture(scope="session")
def data_folder():
    if "FASTNMF_DATA" not in os.environ:
        pytest.skip("FASTNMF_DATA does not name the folder of real data")
    return Path(os.environ["FASTNMF_DATA"])


@pytest.fixture(scope="session")
def real(data_folder):
    return lambda name: dict(np.load(data_folder / f"{name}.npz"))
