"""Where the results of files, folders and recordings go."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from pointwright.errors import FileError, UsageError
from pointwright.io import check_writable, find_scans
from pointwright.io.formats import MODULE_OF_SUFFIX, StrPath
from pointwright.io.s3dis import object_files
from pointwright.sensor.sources.kinds import is_recording


def output_paths(
    scans: StrPath | Sequence[StrPath], out: Path
) -> tuple[dict[Path, Path], dict[Path, Path]]:
    """The file for each scan's result, and the `out` of each recording. Layouts are kept."""
    given = [Path(scans)] if isinstance(scans, str | PathLike) else list(map(Path, scans))
    if len(given) == 1 and is_recording(given[0]):
        return {}, {given[0]: out}
    one_scan = len(given) == 1 and (not given[0].is_dir() or object_files(given[0]))
    if one_scan and out.suffix and not out.is_dir():
        check_writable(out)
        return {given[0]: out}, {}
    if out.is_file() or (out.suffix.lower() in MODULE_OF_SUFFIX and not out.is_dir()):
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
            files |= {scan: out / _file_name(scan, path) for scan in find_scans(path)}
    return files, recordings


def refuse_recording(path: StrPath) -> None:
    """For the commands that take only scans."""
    if is_recording(path):
        raise FileError(f"{path} is a recording; `pointwright prepare` turns it into scans")


def _file_name(scan: Path, folder: Path) -> Path:
    """A room of S3DIS is a folder, and its result a PLY."""
    name = scan.relative_to(folder)
    return name.parent / f"{scan.resolve().name}.ply" if scan.is_dir() else name
