"""The most memory that a call takes."""

import tracemalloc


def peak_memory(call):
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
