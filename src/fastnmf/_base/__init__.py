"""Checks, labels, seeds, progress and optional imports: what every layer uses."""
