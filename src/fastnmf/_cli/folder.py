"""The folder that a command writes its tables and figures into."""

import csv
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from fastnmf._base.extras import require
from fastnmf._base.typing import Array

# What a spreadsheet would run as a formula. A plain negative number is not one.
_FORMULA = re.compile(r"(?![+-][\d.]+$)\s*[=+\-@]")


class Folder:
    """Its files are claimed before any work, so that a refusal costs nothing."""

    def __init__(self, path: str, names: Iterable[str], force: bool) -> None:
        self.path, self._names, self.written = Path(path), set(names), list[str]()
        taken = sorted(name for name in self._names if os.path.lexists(self.path / name))
        if taken and not force:
            raise FileExistsError(f"{self.path / taken[0]} exists: pass --force, or another --out")
        parent = next(p for p in (self.path, *self.path.resolve().parents) if p.exists())
        if not parent.is_dir() or not os.access(parent, os.W_OK):
            raise PermissionError(f"{parent} is not a folder that can be written to")

    def file(self, name: str) -> Path:
        """Return the path of a claimed file, which is about to be written."""
        self._names.remove(name)
        self.path.mkdir(parents=True, exist_ok=True)
        self.written.append(name)
        return self.path / name

    def table(self, name: str, header: Iterable[Any], rows: Iterable[Iterable[Any]]) -> None:
        """Write a CSV file, in which text is quoted and can never be a formula."""
        # The byte order mark is how a spreadsheet knows that this is UTF-8.
        with self.file(name).open("w", encoding="utf-8-sig", newline="") as file:
            writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
            writer.writerow(map(_as_text, header))
            writer.writerows(map(_as_text, row) for row in rows)

    def matrix(self, name: str, A: Array, rows: Iterable[str], columns: Iterable[str]) -> None:
        """Write a matrix with its labels."""
        labelled = ([label, *row.tolist()] for label, row in zip(rows, A, strict=True))
        self.table(name, ["id", *columns], labelled)

    def figure(self, name: str, *panels: Callable[..., Any]) -> None:
        """Write a picture of plots side by side. Without matplotlib, say how to get it."""
        try:
            figure = require("matplotlib.figure").Figure(
                (6 * len(panels), 5), dpi=130, layout="constrained"
            )
        except ModuleNotFoundError as error:
            print(f"fastnmf: no {name}: {error}", file=sys.stderr)
            return
        for draw, ax in zip(panels, figure.subplots(1, len(panels), squeeze=False)[0], strict=True):
            draw(ax=ax)
        with warnings.catch_warnings():  # one for each letter of a label that the font lacks
            warnings.filterwarnings("ignore", "Glyph")
            # savefig would draw everything twice, the first time only to lay it out.
            canvas = require("matplotlib.backends.backend_agg").FigureCanvasAgg(figure)
            canvas.print_png(self.file(name), pil_kwargs={"compress_level": 3})

    def report(self) -> None:
        """Say what was written."""
        if self.written:
            print(f"wrote {', '.join(self.written)} in {self.path}")


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
