"""Generated data with known parts."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from fastnmf._base.checks import check_entries, check_integer, check_matrix, check_number
from fastnmf._base.seeds import draw_entropy
from fastnmf._base.typing import Array, Seed

__all__ = ["Dataset", "make_counts", "make_scene", "make_square", "make_swimmer"]

_SQUARE_PURITY = 0.8  # No abundance is larger, so no column lies at a corner.
_SQUARE_CONCENTRATION = 0.05  # So small a value puts most columns near an edge.
_SCENE_BANDS = 100
_PEAK_WIDTH = 6  # The spectra are smooth over about so many bands.
_PATCH_WIDTH = 3  # The abundances are smooth over about so many pixels.
_PATCH_CONTRAST = 3  # This multiplies the log-abundances, so that one material leads in a patch.


class Dataset(NamedTuple):
    """A matrix and the factors that generated it.

    Attributes
    ----------
    X : ndarray of shape (m, n)
        The data: ``W @ H``, with any noise.
    W : ndarray of shape (m, rank)
        The true basis.
    H : ndarray of shape (rank, n)
        The true encodings.
    """

    X: Array
    W: Array
    H: Array


def make_swimmer() -> Dataset:
    """Generate stick figures after Donoho and Stodden (2003): a torso and four limbs.

    Each limb has 5 pixels and one of four positions; the torso has 17 pixels and never moves.

    Returns
    -------
    Dataset
        X has a column for each of the 256 figures, a 32 x 32 image in C order. Column 0 of W is
        the torso, and the other 16 are the limbs' positions.
    """
    parts = np.zeros((17, 32, 32))
    shoulders, hips, spine = 9, 21, 16  # These are two rows and a column of the image.
    parts[0, shoulders : hips + 1, spine] = 1
    parts[0, [shoulders, hips], spine - 1 : spine + 2] = 1
    reach = np.arange(1, 6)
    # A limb's position is its step away from the waist, and its step to the side.
    positions = [(1, 0), (1, 1), (0, 1), (-1, 1)]
    limbs = itertools.product([shoulders, hips], [-1, 1], positions)
    for part, (joint, side, (away, aside)) in zip(parts[1:], limbs, strict=True):
        outward = -1 if joint == shoulders else 1
        part[joint + outward * away * reach, spine + side * (1 + aside * reach)] = 1
    H = np.zeros((17, 256))
    H[0] = 1
    first_positions = np.array([1, 5, 9, 13])  # Each limb's four parts start at one of these.
    for figure, choice in enumerate(itertools.product(range(4), repeat=4)):
        H[first_positions + choice, figure] = 1
    W = np.ascontiguousarray(parts.reshape(17, -1).T)
    return Dataset(W @ H, W, H)


def make_square(noise: float = 0, n: int = 500, random_state: Seed = None) -> Dataset:
    """Generate the problem of Nguyen and Chi (2024): mixtures of the four corners of a square.

    W is 4 x 4 but has rank 3, and no column is pure: the largest abundance is at most 0.8.

    Parameters
    ----------
    noise : float, default 0
        Each entry has a uniform value from 0 to `noise` added to it.
    n : int, default 500
        The number of columns.
    random_state : int, Generator or RandomState, optional
        The seed.

    Returns
    -------
    Dataset
    """
    rng = np.random.default_rng(draw_entropy(random_state))
    W = np.array([[1.0, 1, 0, 0], [0, 0, 1, 1], [0, 1, 1, 0], [1, 0, 0, 1]])
    H = np.ones((4, check_integer("n", n, 1)))
    while (too_pure := H.max(axis=0) > _SQUARE_PURITY).any():
        H[:, too_pure] = rng.dirichlet(4 * [_SQUARE_CONCENTRATION], too_pure.sum()).T
    return Dataset(W @ H + check_number("noise", noise) * rng.random((4, n)), W, H)


def make_scene(
    endmembers: Any = 4,
    shape: tuple[int, int] = (64, 64),
    *,
    noise: float = 0.01,
    purity: float = 0.9,
    random_state: Seed = None,
) -> Dataset:
    """Generate a hyperspectral image: patches of materials that blend into each other.

    Parameters
    ----------
    endmembers : int or array_like of shape (bands, rank), default 4
        The spectra, or how many smooth ones of 100 bands to generate.
    shape : (int, int), default (64, 64)
        The height and width of the image.
    noise : float, default 0.01
        The standard deviation of Gaussian noise, as a share of the scene's root mean square.
    purity : float, default 0.9
        The largest abundance, from 0.5 to 1. A purer pixel is blended with its second material.
    random_state : int, Generator or RandomState, optional
        The seed.

    Returns
    -------
    Dataset
        X is bands x pixels, with the pixels in C order. Each column of H sums to 1.
    """
    from scipy.ndimage import gaussian_filter

    rng = np.random.default_rng(draw_entropy(random_state))

    def smooth_noise(size: tuple[int, ...], widths: tuple[float, ...]) -> Array:
        field = gaussian_filter(rng.standard_normal(size), widths)
        return np.asarray(field / field.std())

    if np.ndim(endmembers) == 0:
        rank = check_integer("endmembers", endmembers, 2)
        # The reflectances lie between 0.05 and 0.95.
        W = 0.5 + 0.45 * np.tanh(smooth_noise((_SCENE_BANDS, rank), (_PEAK_WIDTH, 0)))
    else:
        W = np.array(check_matrix("endmembers", endmembers), np.float64)
        check_entries("endmembers", W)
        rank = W.shape[1]
    height, width = (check_integer("shape", side, 1) for side in shape)
    patches = smooth_noise((rank, height, width), (0, _PATCH_WIDTH, _PATCH_WIDTH))
    H = np.exp(_PATCH_CONTRAST * patches).reshape(rank, -1)
    H /= H.sum(axis=0)
    second, first = np.argsort(H, axis=0)[-2:]
    pixels = np.arange(height * width)
    excess = np.maximum(H[first, pixels] - check_number("purity", purity, 0.5, 1), 0)
    H[first, pixels] -= excess
    H[second, pixels] += excess
    X = W @ H
    X += check_number("noise", noise) * np.sqrt(np.mean(X**2)) * rng.standard_normal(X.shape)
    return Dataset(np.maximum(X, 0), W, H)


def make_counts(
    shape: tuple[int, int] = (300, 60), rank: int = 4, *, mean: float = 5, random_state: Seed = None
) -> Dataset:
    """Generate a table of Poisson counts, such as genes x samples, with `rank` kinds of sample.

    Parameters
    ----------
    shape : (int, int), default (300, 60)
        The numbers of genes and of samples.
    rank : int, default 4
        The number of programs. Sample j is mostly made of program ``j % rank``.
    mean : float, default 5
        The mean count.
    random_state : int, Generator or RandomState, optional
        The seed.

    Returns
    -------
    Dataset
    """
    rng = np.random.default_rng(draw_entropy(random_state))
    m, n = (check_integer("shape", side, 1) for side in shape)
    # Gamma shapes below 1 give each program a few strong genes, and each sample a weak background.
    W = rng.gamma(0.5, 1, (m, check_integer("rank", rank, 1)))
    H = rng.gamma(0.3, 1 / rank, (rank, n))
    H[np.arange(n) % rank, np.arange(n)] += rng.uniform(1, 2, n)
    W /= W.sum(axis=0)
    H *= check_number("mean", mean) * m * n / H.sum()
    return Dataset(rng.poisson(W @ H), W, H)
