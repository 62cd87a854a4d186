"""Writing a file so that it is either whole or absent."""

import hashlib
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pointwright.errors import FileError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path beside `path`, with its suffix, that takes its place if the block succeeds."""
    # Hidden, so that what a killed run leaves behind is never taken for a scan.
    temporary = path.parent / f"{_prefix(path)}-{secrets.token_hex(8)}{path.suffix}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror or error}") from error


def refuse_existing(paths: Iterable[Path], overwrite: bool) -> None:
    """Raise `FileError` if one of the files exists, unless `overwrite` is set."""
    existing = [] if overwrite else [path for path in paths if os.path.lexists(path)]
    if existing:
        others = f" and {len(existing) - 1} more exist" if existing[1:] else " exists"
        raise FileError(f"{existing[0]}{others}; choose another output, or give --overwrite")


def remove_leftovers(paths: Iterable[Path]) -> None:
    """Remove what killed processes had written of these files."""
    prefixes: dict[Path, set[str]] = {}
    for path in paths:
        prefixes.setdefault(path.parent, set()).add(_prefix(path))
    for folder, own in prefixes.items():
        for file in folder.glob(".partial-*"):
            if file.name.rpartition("-")[0] in own:
                with suppress(OSError):  # On Windows, one that another process is writing.
                    file.unlink()


def _prefix(path: Path) -> str:
    return f".partial-{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:12]}"
