"""Errors that name an option, which Python and the command line spell differently."""

from collections.abc import Callable
from string.templatelib import Template, convert


class Option:
    """A keyword of `read_matrix`, with one value or a choice of values."""

    def __init__(self, name: str, *values: object) -> None:
        self.name = name
        self.values = values


class OptionError(ValueError):
    """An error whose message is a template string, so that each `Option` in it stays data."""

    def __init__(self, message: Template) -> None:
        super().__init__(message)
        self.message = message

    def describe(self, spell: Callable[[str, object], str]) -> str:
        """Return the message, with each option written as ``spell(name, value)``."""
        pieces = []
        for part in self.message:
            if isinstance(part, str):
                pieces.append(part)
            elif isinstance(option := part.value, Option):
                pieces.append(" or ".join(spell(option.name, value) for value in option.values))
            else:
                pieces.append(str(convert(part.value, part.conversion)))
        return "".join(pieces)

    def __str__(self) -> str:
        return self.describe(lambda name, value: f"{name}={value!r}")
