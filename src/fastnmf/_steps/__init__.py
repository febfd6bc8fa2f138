"""One iteration of each algorithm: losses, rules, momentum and encoding."""
