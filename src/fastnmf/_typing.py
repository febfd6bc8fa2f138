"""Type aliases."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Factors: TypeAlias = tuple[Array, Array]
Seed: TypeAlias = "int | np.random.Generator | np.random.RandomState | None"
