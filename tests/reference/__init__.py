"""Slow, obvious NumPy written from the mathematics: the oracle for the kernels."""
