"""A fit, reading it, and its file."""
