"""Matrices from files."""

from fastnmf._files.errors import OptionError
from fastnmf._files.read import is_dense, read_matrix

__all__ = ["OptionError", "is_dense", "read_matrix"]
