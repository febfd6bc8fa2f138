"""The command line."""

import sys
import warnings
from collections.abc import Sequence
from typing import Any

from fastnmf import ConvergenceWarning
from fastnmf._base.checks import ArgumentError
from fastnmf._cli import commands
from fastnmf._cli.parser import OPTIONS, build_parser, flag, spell
from fastnmf._files import OptionError

_INTERRUPTED = 130  # Shells report this status for a program that Ctrl-C ended.


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return the exit status."""
    arguments = build_parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            getattr(commands, arguments.command)(arguments)
    except (ValueError, TypeError, OSError, ImportError, MemoryError, FloatingPointError) as error:
        _say(f"error: {_describe(error)}")
        return 1
    except KeyboardInterrupt:
        _say("interrupted")
        return _INTERRUPTED
    return 0


def _describe(error: Exception) -> str:
    """Word an error with the names of options in place of Python's keywords."""
    match error:
        case OptionError():
            return error.describe(spell)
        case ArgumentError(name=name, problem=problem) if name in OPTIONS:
            return f"{flag(name)} {problem}"
        case OSError(filename=filename, strerror=cause) if filename and cause:
            return f"{filename}: {cause}"
        case MemoryError():
            return str(error) or "out of memory"
    return str(error)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    if isinstance(message, ConvergenceWarning):
        message = f"a run did not converge: raise {flag('max_iter')}"
    _say(f"warning: {message}")


def _say(message: str) -> None:
    print("fastnmf:", *message.splitlines(), file=sys.stderr)
