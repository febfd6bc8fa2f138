"""The saved form of a fit: one .npz of plain arrays, with a JSON header. docs/results.md has it."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from fastnmf._base.typing import Array, FilePath

VERSION = 2


def write(path: FilePath, header: dict[str, Any], arrays: dict[str, Array]) -> None:
    """Replace `path` whole, or leave it as it was."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save {path}: there is no folder {target.parent}")
    check_replaceable(Path(path))
    text = json.dumps({"format": "fastnmf", "version": VERSION, **header})
    unfinished = target.with_name(f".{uuid.uuid4().hex}.part")
    with errors_naming(path):
        try:
            with unfinished.open("xb") as file:
                np.savez(file, allow_pickle=False, header=np.array(text), **arrays)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, unfinished)
            unfinished.replace(target)
        finally:
            unfinished.unlink(missing_ok=True)


def check_replaceable(path: Path) -> None:
    """Refuse to put a file in the place of a folder, a pipe or a device."""
    if path.exists() and not path.is_file():
        raise FileExistsError(f"cannot write {path}: it exists, and is not a plain file")


@contextmanager
def errors_naming(path: FilePath) -> Iterator[None]:
    """Make an OSError name `path`. A full disk names no file, and other errors a temporary one."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error


def read(path: FilePath) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the header and the arrays."""
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                header = json.loads(str(archive["header"])) if "header" in archive else {}
                is_fit = header.pop("format", None) == "fastnmf"
                version = int(header.pop("version")) if is_fit else 0
                arrays = dict(archive) if 1 <= version <= VERSION else {}
        except Exception as error:  # Damage surfaces as a dozen kinds, from zipfile to json.
            raise ValueError(f"{path} is damaged, or is not a saved fit: {error}") from error
    if not is_fit:
        raise ValueError(f"{path} is not a saved fit: it has no fastnmf header")
    if not 1 <= version <= VERSION:
        raise ValueError(
            f"{path} has format version {version}, but this fastnmf reads 1 to {VERSION}:"
            " upgrade it"
        )
    del arrays["header"]
    if version == 1:  # It lacks these, which cannot be found without X.
        header |= {"settled": None, "explained_variation": None, "loss_alone": None}
    return header, arrays
