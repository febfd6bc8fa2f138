"""The only layer that knows how X is stored."""

from fastnmf._data.base import Data
from fastnmf._data.inputs import open_source
from fastnmf._data.source import Source

__all__ = ["Data", "Source", "open_source"]
