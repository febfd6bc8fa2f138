"""From the caller's `random_state` to seeds."""

import os

import numpy as np

from fastnmf._base.checks import check_integer
from fastnmf._base.typing import Seed


def draw_entropy(random_state: Seed) -> int:
    """Reduce any kind of seed to one integer, from which each run's generator is made."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**63, dtype=np.uint64))
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**63))
    if random_state is None:
        return int.from_bytes(os.urandom(8))
    return check_integer("random_state", random_state, 0)


def draw_seeds(random_state: Seed, count: int) -> list[int]:
    """Return a seed for each of several fits."""
    sequence = np.random.SeedSequence(draw_entropy(random_state))
    return [int(seed) for seed in sequence.generate_state(count, np.uint64)]
