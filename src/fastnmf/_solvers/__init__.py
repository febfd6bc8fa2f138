"""Solver steps: one iteration of each algorithm, written over the data layer."""
