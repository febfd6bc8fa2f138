"""Matrices from files."""

from fastnmf._files.read import read_matrix

__all__ = ["read_matrix"]
