"""The command line."""

import re
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from fastnmf._cli import commands
from fastnmf._cli.parser import FLAGS, build_parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return the exit status."""
    arguments = vars(build_parser().parse_args(argv))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            getattr(commands, arguments.pop("command"))(**arguments)
    except (ValueError, TypeError, OSError, ImportError, MemoryError, FloatingPointError) as error:
        print(f"fastnmf: error: {_one_line(error) or 'out of memory'}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("fastnmf: interrupted", file=sys.stderr)
        return 130
    return 0


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    print(f"fastnmf: warning: {_one_line(message)}", file=sys.stderr)


def _one_line(message: Any) -> str:
    """Join the lines of a message, and spell the Python keywords in it as options."""

    def as_option(match: re.Match[str]) -> str:
        name, value = match[1] or match[3] or match[4], match[2] or ""
        if name not in FLAGS:
            return match[0]
        return f"{FLAGS[name]} {value.lower() if value in ('True', 'False') else value}".strip()

    pattern = r"""\b(\w+)=("[^"]*"|'[^']*'|[\w.]*\w)?|keyword argument '(\w+)'|(?<=raise )(\w+)"""
    return re.sub(pattern, as_option, " ".join(str(message).split()))
