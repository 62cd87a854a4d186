"""Checking options, and the one mapping from a Python keyword to the command's flag.

A message below `cli` names an option as Python spells it, in backticks and with its equals sign:
`label_field=`, `units="mm"`, `overwrite=True`. The command prints it through `spell_flags`.
"""

import re
from collections.abc import Callable, Collection
from typing import TypeVar

from pointwright.errors import UsageError

Validated = TypeVar("Validated")

_KEYWORD = re.compile(r"`([a-z][a-z_]*)=([^`\n]*)`")


def spell_flags(message: str) -> str:
    """Return the message with each keyword spelt as a flag: `units="mm"` becomes --units mm."""
    return _KEYWORD.sub(_format_flag, message)


def _format_flag(match: re.Match[str]) -> str:
    name, value = match[1].replace("_", "-"), match[2]
    if value == "False":
        return f"--no-{name}"
    if value in ("", "True"):
        return f"--{name}"
    if value.startswith("("):  # Several numbers, which follow the flag without commas.
        value = value.strip("()").replace(",", "")
    return f"--{name} " + value.strip("'\"")


def check_choice(keyword: str, value: object, choices: Collection[object]) -> None:
    """Raise `UsageError` unless the value of an option is one of `choices`."""
    if value not in choices:
        listed = ", ".join(str(choice) for choice in choices if choice is not None)
        raise UsageError(f"`{keyword}=` must be one of {listed}, not {value!r}")


def check_range(keyword: str, value: float, low: float, high: float) -> None:
    """Raise `UsageError` unless the value of an option is from `low` to `high`."""
    if not low <= value <= high:
        raise UsageError(f"`{keyword}=` must be from {low:,} to {high:,}, not {value:,}")


def validate_options(model: Callable[..., Validated], /, **values: object) -> Validated:
    """Return a pydantic model of options, or raise a `UsageError` naming the first wrong one."""
    from pydantic import ValidationError  # Slow to load, and `--help` does not need it.

    try:
        return model(**values)
    except ValidationError as error:
        first = error.errors()[0]
        is_short = first["type"] == "missing"
        reason = "needs more values" if is_short else first["msg"].removeprefix("Input ")
        raise UsageError(f"`{first['loc'][0]}=` {reason}, not {first['input']!r}") from error
