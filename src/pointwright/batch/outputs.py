"""Choosing the path of each result, for inputs that are files, folders or recordings."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from pointwright.errors import UsageError
from pointwright.io import find_scans
from pointwright.io.formats import (
    COPC_SUFFIX,
    Columns,
    StrPath,
    can_write,
    find_format,
    list_folder_files,
)
from pointwright.io.outputs import check_output_folder, is_scan_output
from pointwright.sensor.paths import is_recording


def plan_output_paths(
    scans: StrPath | Sequence[StrPath],
    out: Path,
    columns: Columns = None,
    left_out: dict[Path, str] | None = None,
) -> tuple[dict[Path, Path], dict[Path, Path]]:
    """Return the file for each scan's result, and the `out` of each recording.

    `out` may name a file if there is one scan. Otherwise it is a folder, which repeats the layout
    of the input folders. `columns` and `left_out` are as for `find_scans`.
    """
    given = list_given_paths(scans)
    if len(given) == 1 and is_recording(given[0]):
        return {}, {given[0]: out}
    if is_one_scan(given) and is_scan_output(out, any_suffix=True):
        return {given[0]: out}, {}
    if out.is_file() or (find_format(out) and not out.is_dir()):
        raise UsageError(f"`out=` must name a folder for several scans, not the file {out}")
    files: dict[Path, Path] = {}
    recordings: dict[Path, Path] = {}
    for path in given:
        if is_recording(path):
            if out / path.stem in recordings.values():
                raise UsageError(f"two results would be written to {out / path.stem}")
            recordings[path] = out / path.stem
        elif not path.is_dir():
            files[path] = out / path.name
        else:
            check_output_folder(out, [path])
            for scan in find_scans(path, columns, left_out):
                name = path.resolve().name if scan == path else scan.relative_to(path)
                files[scan] = out / name
    return _make_names_writable(files), recordings


def list_given_paths(scans: StrPath | Sequence[StrPath]) -> list[Path]:
    """Return one path or several as a list."""
    return [Path(scans)] if isinstance(scans, str | PathLike) else list(map(Path, scans))


def is_one_scan(given: Sequence[Path]) -> bool:
    """Return whether the paths are one file, or one folder whose files form a single scan."""
    return len(given) == 1 and (not given[0].is_dir() or bool(list_folder_files(given[0])))


def _make_names_writable(files: dict[Path, Path]) -> dict[Path, Path]:
    """Give another suffix to the results of scans whose format is read but not written."""
    taken, renamed = set(files.values()), {}
    for scan, result in files.items():
        if names := _propose_names(scan, result.name):
            usual, distinct = map(result.with_name, names)
            renamed[scan] = distinct if usual in taken else usual
            taken.add(renamed[scan])
    return files | renamed


def _propose_names(scan: Path, name: str) -> tuple[str, str] | None:
    """Return a writable name, and another in case that is taken; None if `name` is writable."""
    if scan.is_dir():
        return f"{name}.ply", f"{name}_folder.ply"
    if name.lower().endswith(COPC_SUFFIX):
        stem = name[: -len(COPC_SUFFIX)]
        return f"{stem}.laz", f"{stem}_copc.laz"
    if can_write(scan):
        return None
    suffix = ".ply" if find_format(scan) else ".csv"
    return f"{scan.stem}{suffix}", f"{scan.stem}_{scan.suffix[1:]}{suffix}"
