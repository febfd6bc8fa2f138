"""The published algorithms, written well in NumPy: what fastnmf is timed against."""
