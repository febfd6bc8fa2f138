"""Type aliases."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type DType = np.dtype[Any]
type FilePath = str | os.PathLike[str]
type Factors = tuple[Array, Array]  # W' and H, so that each has a row for each component
type Seed = int | np.random.Generator | np.random.RandomState | None
