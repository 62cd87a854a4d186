"""Checks of the paths that a function will write, made before any work starts."""

import re
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from pointwright.errors import UsageError
from pointwright.io.atomic import refuse_existing
from pointwright.io.formats import StrPath, check_output_path, check_writable
from pointwright.io.paths import list_scan_files, refuse_overwrite

# Such as ".laz" or the mistyped ".lz", but not the end of a folder's name such as "run.2024".
_FORMAT_SUFFIX = re.compile(r"\.[a-z][a-z\d]{1,3}")


def check_outputs(
    outputs: Iterable[StrPath], inputs: Iterable[object] = (), *, overwrite: bool
) -> None:
    """Check that these files may be written. Inputs that are not paths are ignored.

    Raises:
        UsageError: an output is an input under any name, or two outputs are one file.
        FileError: an output cannot be written, or it exists and `overwrite` is not set.
    """
    files = [Path(output) for output in outputs]
    refuse_overwrite(files, [path for path in inputs if isinstance(path, str | PathLike)])
    for file in files:
        check_output_path(file)
    refuse_existing_scans(files, overwrite)


def refuse_existing_scans(scans: Iterable[Path], overwrite: bool) -> None:
    """Raise `FileError` if a scan or its KITTI label file exists, unless `overwrite` is set."""
    refuse_existing((file for scan in scans for file in list_scan_files(scan)[:2]), overwrite)


def is_scan_output(out: Path, *, any_suffix: bool = False) -> bool:
    """Return whether `out` names the file of one scan, rather than a folder for the results.

    It does if it is not an existing folder and its suffix looks like that of a format. With
    `any_suffix`, every suffix counts.

    Raises:
        PointwrightError: it names a file, but no scan can be written there.
    """
    has_suffix = out.suffix if any_suffix else _FORMAT_SUFFIX.fullmatch(out.suffix.lower())
    if not has_suffix or out.is_dir():
        return False
    check_writable(out)
    return True


def check_output_folder(out: Path, sources: Iterable[StrPath] = ()) -> None:
    """Raise `UsageError` if `out` is an existing file, or lies inside one of the `sources`."""
    if out.is_file():
        raise UsageError(f"`out=` must name a folder, not the file {out}")
    for source in sources:
        if out.resolve().is_relative_to(Path(source).resolve()):
            raise UsageError(f"`out=` must lie outside {source}, or results would mix with it")
