"""The folder that a command writes its tables and figures into."""

import csv
import os
import re
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from fastnmf._base.extras import require
from fastnmf._base.typing import Array
from fastnmf._results.archive import check_replaceable, errors_naming

# A spreadsheet would run this as a formula. A plain negative number is not one.
_FORMULA = re.compile(r"(?![+-][\d.]+$)\s*[=+\-@]")
_PANEL_WIDTH = 6  # The sizes are in inches.
_PANEL_HEIGHT = 5
_DPI = 130
_PNG_COMPRESSION = 3  # The default of 6 takes much longer, for a slightly smaller file.


class Folder:
    """A set of files that is written whole, or not at all.

    The names are claimed before any work, so that a refusal costs nothing. Other files in the
    folder are left alone.
    """

    def __init__(self, path: str, names: Iterable[str], force: bool) -> None:
        self.path = Path(path)
        self._claimed = sorted(names)
        self._writers: dict[str, Callable[[Path], None]] = {}
        for name in self._claimed:
            if os.path.lexists(self.path / name) and not force:
                raise FileExistsError(f"{self.path / name} exists: pass --force, or another --out")
            check_replaceable(self.path / name)
        nearest = self._nearest_existing()
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise PermissionError(f"{nearest} is not a folder that can be written to")

    def add(self, name: str, write: Callable[[Path], None]) -> None:
        """Add a claimed file, by the function that will write it."""
        self._writers[name] = write

    def add_table(self, name: str, header: Iterable[Any], rows: Iterable[Iterable[Any]]) -> None:
        """Add a CSV file, in which text is quoted and can never be a formula."""

        def write(path: Path) -> None:
            # The byte order mark is how a spreadsheet knows that this is UTF-8.
            with path.open("w", encoding="utf-8-sig", newline="") as file:
                writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
                writer.writerow(map(_without_formula, header))
                writer.writerows(map(_without_formula, row) for row in rows)

        self.add(name, write)

    def add_matrix(self, name: str, A: Array, rows: Iterable[str], columns: Iterable[str]) -> None:
        """Add a matrix with its labels."""
        labelled = ([label, *row.tolist()] for label, row in zip(rows, A, strict=True))
        self.add_table(name, ["id", *columns], labelled)

    def add_figure(self, name: str, *panels: Callable[..., Any]) -> None:
        """Add a picture of plots side by side. Without matplotlib, say how to get it."""
        try:
            Figure = require("matplotlib.figure").Figure
        except ModuleNotFoundError as error:
            print(f"fastnmf: no {name}: {error}", file=sys.stderr)
            return
        figure = Figure((_PANEL_WIDTH * len(panels), _PANEL_HEIGHT), _DPI, layout="constrained")
        for draw, ax in zip(panels, figure.subplots(1, len(panels), squeeze=False)[0], strict=True):
            draw(ax=ax)

        def write(path: Path) -> None:
            # savefig would draw everything twice, the first time only to lay it out.
            canvas = require("matplotlib.backends.backend_agg").FigureCanvasAgg(figure)
            with warnings.catch_warnings():
                # There would be a warning for each letter of a label that the font lacks.
                warnings.filterwarnings("ignore", "Glyph")
                canvas.print_png(path, pil_kwargs={"compress_level": _PNG_COMPRESSION})

        self.add(name, write)

    def write(self) -> None:
        """Write the files in a hidden folder, and move them into place once all are complete."""
        if not self._writers:
            return
        with errors_naming(self.path):
            # Files can be renamed only within one file system.
            scratch = tempfile.TemporaryDirectory(prefix=".fastnmf-", dir=self._nearest_existing())
        with scratch:
            new = Path(scratch.name)
            for name, write in self._writers.items():
                with errors_naming(self.path / name):
                    write(new / name)
                    if (self.path / name).exists():
                        shutil.copymode(self.path / name, new / name)
            self._exchange(new)
        print(f"wrote {', '.join(self._writers)} in {self.path}")

    def _exchange(self, new: Path) -> None:
        """Move the old files out and the new ones in. If that fails, undo it."""
        old = new / "old"
        with errors_naming(self.path):
            old.mkdir()
            self.path.mkdir(parents=True, exist_ok=True)
        # An old picture goes even if there is no new one, since it would show another fit.
        replaced = [name for name in self._claimed if os.path.lexists(self.path / name)]
        moves = [(self.path / name, old / name) for name in replaced]
        moves += [(new / name, self.path / name) for name in self._writers]
        try:
            for source, target in moves:
                with errors_naming(self.path / source.name):
                    source.replace(target)
        except BaseException:
            for source, target in reversed(moves):
                if not os.path.lexists(source):
                    target.replace(source)
            raise

    def _nearest_existing(self) -> Path:
        return next(path for path in (self.path, *self.path.resolve().parents) if path.exists())


def _without_formula(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
