"""The only layer that knows how X is stored."""

from fastnmf._data.base import Data, Handle
from fastnmf._data.inputs import open_source
from fastnmf._data.source import Source
from fastnmf._data.units import Units

__all__ = ["Data", "Handle", "Source", "Units", "open_source"]
