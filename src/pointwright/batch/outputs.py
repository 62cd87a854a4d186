"""Where the results of files, folders and recordings go."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from pointwright.errors import FileError, UsageError
from pointwright.io import check_writable, find_scans
from pointwright.io.formats import (
    COPC_SUFFIX,
    MODULE_OF_SUFFIX,
    Columns,
    StrPath,
    find_format,
    list_folder_files,
)
from pointwright.sensor.paths import is_recording


def plan_output_paths(
    scans: StrPath | Sequence[StrPath],
    out: Path,
    columns: Columns = None,
    left_out: dict[Path, str] | None = None,
) -> tuple[dict[Path, Path], dict[Path, Path]]:
    """Return the file for each scan's result, and the `out` of each recording.

    The layout of a folder is kept. `columns` and `left_out` are as for `find_scans`.
    """
    given = [Path(scans)] if isinstance(scans, str | PathLike) else list(map(Path, scans))
    if len(given) == 1 and is_recording(given[0]):
        return {}, {given[0]: out}
    one_scan = len(given) == 1 and (not given[0].is_dir() or list_folder_files(given[0]))
    if one_scan and out.suffix and not out.is_dir():
        check_writable(out)
        return {given[0]: out}, {}
    if out.is_file() or (find_format(out) and not out.is_dir()):
        raise UsageError(f"--out must name a folder for several scans, not the file {out}")
    files: dict[Path, Path] = {}
    recordings: dict[Path, Path] = {}
    for path in given:
        if is_recording(path):
            if out / path.stem in recordings.values():
                raise UsageError(f"two results would be written to {out / path.stem}")
            recordings[path] = out / path.stem
        elif not path.is_dir():
            files[path] = out / path.name
        elif out.resolve().is_relative_to(path.resolve()):
            raise UsageError(f"--out must lie outside {path}, or results would mix with its scans")
        else:
            for scan in find_scans(path, columns, left_out):
                files[scan] = out / (
                    path.resolve().name if scan == path else scan.relative_to(path)
                )
    return _with_writable_names(files), recordings


def refuse_recording(path: StrPath) -> None:
    """For the commands that take only scans."""
    if is_recording(path):
        raise FileError(f"{path} is a recording; `pointwright prepare` turns it into scans")


def _with_writable_names(files: dict[Path, Path]) -> dict[Path, Path]:
    """Rename the results of those scans whose own format is read but not written."""
    taken, renamed = set(files.values()), {}
    for scan, result in files.items():
        if names := _result_names(scan, result.name):
            usual, distinct = map(result.with_name, names)
            renamed[scan] = distinct if usual in taken else usual
            taken.add(renamed[scan])
    return files | renamed


def _result_names(scan: Path, name: str) -> tuple[str, str] | None:
    """Return the result's name, and another for when that is taken; None if `name` will do."""
    if scan.is_dir():
        return f"{name}.ply", f"{name}_folder.ply"
    if name.lower().endswith(COPC_SUFFIX):
        stem = name[: -len(COPC_SUFFIX)]
        return f"{stem}.laz", f"{stem}_copc.laz"
    if scan.suffix.lower() in MODULE_OF_SUFFIX:
        return None
    suffix = ".ply" if find_format(scan) else ".csv"
    return f"{scan.stem}{suffix}", f"{scan.stem}_{scan.suffix[1:]}{suffix}"
