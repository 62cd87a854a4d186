"""Atomic writes: a file is written under a temporary name and renamed once it is complete."""

import errno
import hashlib
import os
import secrets
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from pointwright.errors import FileError, PointwrightError
from pointwright.runtime.signals import defer_stop_signals

_PRIVATE_MODE, _DEFAULT_MODE = 0o600, 0o666
_ACCESS_LIST = "system.posix_acl_access"


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a path beside `path`, with its suffix, that takes its place if the block succeeds."""
    with atomic_write_all([path]) as (temporary,):
        yield temporary


@contextmanager
def atomic_write_all(paths: Iterable[Path]) -> Iterator[list[Path]]:
    """Yield an empty temporary file for each of `paths`. The block must write them all.

    If it succeeds, the files take their places together, or none does. A replaced file keeps its
    permissions. A symbolic link is itself replaced, and the file that it points to stays.
    """
    target_of = {_make_temporary_path(path): path for path in paths}
    try:
        try:
            for temporary, path in target_of.items():
                _prepare_temporary(temporary, path)
            yield list(target_of)
            for temporary, path in target_of.items():
                _copy_permissions(path, temporary)
            _rename_together(target_of)
        finally:
            for temporary in target_of:
                with suppress(OSError):
                    temporary.unlink()
    except OSError as error:
        named = Path(str(error.filename))
        failed = named if named in target_of.values() else target_of.get(named)
        failed = failed or next(iter(target_of.values()), named)
        raise FileError(f"cannot write {failed}: {error.strerror or error}") from error
    except PointwrightError as error:
        for temporary, path in target_of.items():  # A writer knows only the temporary name.
            error.args = (str(error).replace(temporary.name, path.name),)
        raise


@contextmanager
def atomic_write_folder(folder: Path, names: Sequence[str]) -> Iterator[Path]:
    """Like `atomic_write_all`, but yield a hidden folder in which to write files of these names."""
    with (
        atomic_write_all(folder / name for name in names) as temporaries,
        TemporaryDirectory(prefix=".partial-", dir=folder) as staging,
    ):
        yield Path(staging)
        for name, temporary in zip(names, temporaries, strict=True):
            if (folder / name).exists():
                with suppress(OSError):
                    Path(staging, name).chmod(_PRIVATE_MODE)
            Path(staging, name).replace(temporary)


def _make_temporary_path(path: Path) -> Path:
    # Hidden, so that what a killed run leaves behind is never taken for a scan.
    return path.parent / f"{_make_prefix(path)}-{secrets.token_hex(8)}{path.suffix}"


def _prepare_temporary(temporary: Path, path: Path) -> None:
    """Create the empty temporary file for `path`, and any folders that it needs."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    # An existing file may be private, so others must not open its successor meanwhile.
    temporary.touch(_PRIVATE_MODE if path.exists() else _DEFAULT_MODE, exist_ok=False)


def _copy_permissions(path: Path, temporary: Path) -> None:
    """Give `temporary` the owner, group, access list and mode of `path`, as far as is allowed."""
    if not path.exists():
        return
    old = path.stat()
    mode = old.st_mode & 0o777
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(temporary, -1, old.st_gid)
            os.chown(temporary, old.st_uid, -1)
    if hasattr(os, "setxattr"):
        with suppress(OSError):
            os.setxattr(temporary, _ACCESS_LIST, os.getxattr(path, _ACCESS_LIST))
    if temporary.stat().st_gid != old.st_gid:  # Another group gets only what everybody has.
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    with suppress(OSError):  # Some file systems, such as FAT, have no modes.
        temporary.chmod(mode)


def _rename_together(target_of: dict[Path, Path]) -> None:
    """Rename each temporary file to its target. If one rename fails, undo the others."""
    if len(target_of) == 1:
        os.replace(*next(iter(target_of.items())))
        return
    # The old files go first, so that not even a kill leaves old and new ones side by side.
    set_aside = {
        path: _make_temporary_path(path) for path in target_of.values() if os.path.lexists(path)
    }
    with defer_stop_signals():
        with ExitStack() as undo:
            for source, target in [*set_aside.items(), *target_of.items()]:
                source.replace(target)
                undo.callback(target.replace, source)
            undo.pop_all()
        for old in set_aside.values():
            with suppress(OSError):
                old.unlink()


def refuse_existing(paths: Iterable[Path], overwrite: bool) -> None:
    """Raise `FileError` if one of the files exists, unless `overwrite` is set."""
    existing = [] if overwrite else [path for path in paths if os.path.lexists(path)]
    if existing:
        others = f" and {len(existing) - 1} more exist" if existing[1:] else " exists"
        raise FileError(f"{existing[0]}{others}; choose another output, or give `overwrite=True`")


def remove_leftovers(paths: Iterable[Path]) -> None:
    """Remove the temporary files that killed processes left behind for these paths."""
    prefixes: dict[Path, set[str]] = {}
    for path in paths:
        prefixes.setdefault(path.parent, set()).add(_make_prefix(path))
    for folder, own in prefixes.items():
        for file in folder.glob(".partial-*"):
            if file.name.rpartition("-")[0] in own:
                with suppress(OSError):  # On Windows, one that another process is writing.
                    file.unlink()


def _make_prefix(path: Path) -> str:
    """Return the start that all temporary names for this file share."""
    return f".partial-{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:12]}"
