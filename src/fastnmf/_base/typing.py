"""Type aliases."""

import os
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
FilePath: TypeAlias = str | os.PathLike[str]
Factors: TypeAlias = tuple[Array, Array]
Seed: TypeAlias = "int | np.random.Generator | np.random.RandomState | None"
