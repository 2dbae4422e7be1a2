"""The one error that a user's input can cause, and helpers for wording it."""

import operator
from collections.abc import Iterable
from typing import Any


class ExplorerError(Exception):
    """Something cannot be done as asked. The message names the cause and the way out."""


def whole_number(value: Any, what: str, least: int = 0, most: int | None = None) -> int:
    """`value` as an int, if it is a Python or numpy integer within the bounds."""
    try:
        number = None if isinstance(value, bool) else operator.index(value)
    except TypeError:
        number = None
    if number is None or number < least or (most is not None and number > most):
        bounds = f"of at least {least}" if most is None else f"from {least} to {most}"
        raise ExplorerError(f"{what} must be a whole number {bounds}, not {value!r}.")
    return number


def listed(names: Iterable[str], most: int = 12) -> str:
    """Names for a message, a line each, cut short when they are many or long."""
    lines = [f"  {shortened(name, 160)}" for name in names]
    if len(lines) > most:
        lines[most:] = [f"  and {len(lines) - most} more"]
    return "\n".join(lines)


def shortened(text: str, most: int = 80) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
