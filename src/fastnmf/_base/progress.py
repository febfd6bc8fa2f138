"""The progress bar."""

import threading
import time
from typing import Any

_PATIENCE = 2.0  # seconds before a fit counts as long


class Progress:
    """A tqdm bar that is shown always (True), never (False) or for a long fit on a terminal."""

    def __init__(self, show: bool | None, name: str, total: int, unit: str = "it") -> None:
        if show not in (None, True, False):
            raise TypeError(f"progress must be True, False or None, not {show!r}")
        self._settings: dict[str, Any] = {"desc": name, "total": total, "unit": unit}
        self._show = show
        self._due = time.monotonic() + (0 if show else _PATIENCE)
        self._count = 0
        self._bar: Any = None
        self._lock = threading.Lock()

    def advance(self, steps: int) -> None:
        """Count `steps` more units of work, from any thread."""
        with self._lock:
            self._count += steps
            if self._bar is not None:
                self._bar.update(steps)
            elif self._show is not False and time.monotonic() >= self._due:
                from tqdm.auto import tqdm

                disable = False if self._show else None  # None hides it where there is no terminal
                self._bar = tqdm(
                    initial=self._count, disable=disable, leave=bool(self._show), **self._settings
                )

    def close(self) -> None:
        """Finish the bar's line."""
        if self._bar is not None:
            self._bar.close()
