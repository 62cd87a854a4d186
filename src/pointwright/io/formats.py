"""Chooses a format's module by the file's suffix."""

import itertools
import logging
import os
import re
import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Protocol, TypeVar, cast

import numpy as np

from pointwright.cloud import PointCloud, concatenate_clouds
from pointwright.errors import FileError, PointwrightError, UsageError
from pointwright.fields import LABEL
from pointwright.io import reading, s3dis, scenes
from pointwright.io.chunked import ChunkedCloud, SpilledCloud, open_spill_file
from pointwright.io.columns import parse_column_names, sanitize_names
from pointwright.io.reading import ReadRequest

log = logging.getLogger("pointwright")

StrPath = str | os.PathLike[str]
Columns = str | Sequence[str] | None
Result = TypeVar("Result")

# Imported on first use: laspy and pyproj take longer to load than a small scan takes to label.
MODULE_OF_SUFFIX = {
    ".las": "las",
    ".laz": "las",
    ".ply": "ply",
    ".pcd": "pcd",
    ".e57": "e57",
    ".npy": "npy",
    ".npz": "npz",
    ".bin": "kitti",
    **dict.fromkeys([".xyz", ".txt", ".asc", ".csv", ".pts"], "text"),
}
READ_ONLY_MODULES = {".ptx": "ptx"}
SUFFIXES = ", ".join(MODULE_OF_SUFFIX)
READ_SUFFIXES = ", ".join([*MODULE_OF_SUFFIX, *READ_ONLY_MODULES])
COPC_SUFFIX = ".copc.laz"

# How a file of each format starts. With `--columns`, one that starts otherwise is text.
_SIGNATURES = {
    "las": rb"LASF",
    "ply": rb"(?i)\W*ply\s",
    "pcd": rb"(?ims).*^\s*FIELDS\s",
    "e57": rb"ASTM-E57",
    "npy": rb"\x93NUMPY",
    "npz": rb"PK",
    "ptx": rb"\W*\d+\s*[\r\n]\s*\d+\s*[\r\n]",
}
_NOT_UTF8 = r"[\udc80-\udcff]"
_SIGNATURE_BYTES = 4096
_MODULES_WITH_COLUMNS = ("text", "kitti", "npy", "npz")


class Format(Protocol):
    """What a format's module offers."""

    def read(self, path: Path, reading: ReadRequest) -> Iterator[PointCloud]:
        """One or more consecutive parts, all with the same fields."""

    def write(self, scan: ChunkedCloud, path: Path) -> None: ...


def read(path: StrPath, label_field: str | None = None, columns: Columns = None) -> PointCloud:
    """Read a scan into memory.

    Args:
        label_field: the field of its labels, if that has an unusual name.
        columns: names for the columns of text or of a matrix, such as "id,y,x,z". `_` skips one.
    """
    how = ReadRequest(False, parse_column_names(columns), label_field)
    cloud = _collect_parts(Path(path), how, lambda parts: concatenate_clouds(list(parts)))
    report_label_choice(cloud)
    return cloud


def read_parts(
    path: StrPath, label_field: str | None, columns: Columns, *, in_parts: bool = True
) -> Generator[PointCloud, None, None]:
    """Yield a scan's points in order, in one or more clouds of bounded size.

    In a table, a field of no known meaning may be numbers in one cloud and text in a later one.
    """
    return _read_parts(Path(path), ReadRequest(in_parts, parse_column_names(columns), label_field))


def _read_parts(path: Path, how: ReadRequest) -> Generator[PointCloud, None, None]:
    try:
        for cloud in _reader_of(path, how).read(path, how):
            cloud.label_field = how.label_field
            yield cloud
    except PointwrightError:
        raise
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror or error}") from error
    except BaseException as error:  # Parsers meet damaged files with errors of every type.
        # Each Rust library has its own class for a panic, and none of them is an Exception.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        kind, reason = path.suffix[1:].upper() or "scan", " ".join(str(error).split())[:200]
        raise FileError(f"{path} is cut off, damaged or not a {kind} file ({reason})") from error


@contextmanager
def open_scan(
    path: StrPath, label_field: str | None, columns: Columns, scratch: StrPath | None
) -> Iterator[ChunkedCloud]:
    """A scan of any size: in memory if it is small, and else in parts in the folder `scratch`."""
    how = ReadRequest(True, parse_column_names(columns), label_field)
    folder = Path(scratch or tempfile.gettempdir())
    with ExitStack() as working_data:

        def to_scan(parts: Iterator[PointCloud]) -> ChunkedCloud:
            working_data.close()  # That of an earlier pass.
            first: list[PointCloud] = []
            for part in parts:
                first.append(part)
                if sum(map(len, first)) > reading.WHOLE_POINTS:
                    break
            else:
                return ChunkedCloud(concatenate_clouds(list(_drained(first))))
            put = working_data.enter_context(open_spill_file(folder))
            working_data.enter_context(_each_notice_once())
            return SpilledCloud.of(itertools.chain(_drained(first), parts), put, folder)

        scan = _collect_parts(Path(path), how, to_scan)
        report_label_choice(scan.outline)
        yield scan


class _LateTextError(Exception):
    """Fields that were numbers in a table's first parts are text. Its arguments name them."""


def _collect_parts(
    path: Path, how: ReadRequest, collect: Callable[[Iterator[PointCloud]], Result]
) -> Result:
    """Return what `collect` makes of the parts. It starts again if a field turns into text."""
    while True:
        try:
            with closing(_read_parts(path, how)) as parts:
                return collect(_refuse_late_text(parts))
        except _LateTextError as error:
            how = replace(how, text_fields=how.text_fields.union(error.args))


def _refuse_late_text(parts: Iterator[PointCloud]) -> Iterator[PointCloud]:
    numeric: set[str] = set()
    for part in parts:
        texts = {name for name, values in part.fields.items() if values.dtype.kind == "U"}
        if texts & numeric:
            raise _LateTextError(*texts)
        numeric |= part.fields.keys() - texts
        yield part


def write(cloud: PointCloud | ChunkedCloud, path: StrPath) -> None:
    """Write a scan in the format of the path's suffix. What it cannot hold is logged."""
    path, scan = Path(path), cloud if isinstance(cloud, ChunkedCloud) else ChunkedCloud(cloud)
    check_writable(path)
    renamed = scan.outline.predicted and scan.outline.label_name != LABEL
    if renamed and MODULE_OF_SUFFIX[path.suffix.lower()] != "las":
        scan = scan.changed(lambda part: part.with_label_name(LABEL))
    if find_format(path) != "text" and re.search(_NOT_UTF8, "".join(scan.outline.fields)):
        scan = scan.changed(_with_utf8_names)
    _format_of(path).write(scan, path)


def _with_utf8_names(cloud: PointCloud) -> PointCloud:
    """Return the cloud with `_` for each byte of a field's name that is not UTF-8."""
    fields = sanitize_names(cloud.fields, "this format", _NOT_UTF8)
    result = cloud.with_arrays(cloud.xyz, fields)
    if cloud.label_field is not None:
        result.label_field = dict(zip(cloud.fields, fields, strict=True))[str(cloud.label_name)]
    return result


def check_writable(path: StrPath) -> None:
    """Refuse, before any work starts, a path that `write` would refuse."""
    path = Path(path)
    if path.suffix.lower() not in MODULE_OF_SUFFIX:
        raise UsageError(f"cannot write {path}: a scan's name must end in one of {SUFFIXES}")
    if path.name.lower().endswith(COPC_SUFFIX):
        raise UsageError(
            f"cannot write {path}: the result is plain LAZ, which other programs refuse under a "
            f"COPC name; call it {path.name[: -len(COPC_SUFFIX)]}.laz"
        )
    check_output_path(path)
    _format_of(path)  # It may need an extra.


def check_output_path(path: Path) -> None:
    """Refuse a path at which no file of any kind can be written."""
    if os.path.isdir(path):
        raise FileError(f"cannot write {path}: it is a folder")
    folder = find_existing_parent(path)
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise FileError(f"cannot write {path}: {folder} is not a folder that you can write to")


def find_existing_parent(path: Path) -> Path:
    """The closest of the path's parents that exists."""
    return next(parent for parent in path.absolute().parents if os.path.exists(parent))


def report_label_choice(cloud: PointCloud) -> None:
    names = cloud.label_candidates
    rivals = [n for n in names[1:] if not np.array_equal(cloud.fields[n], cloud.fields[names[0]])]
    if rivals:
        log.warning(
            "Labels are taken from '%s', not from '%s'; --label-field chooses.",
            names[0],
            "' or '".join(rivals),
        )


def find_format(path: Path) -> str | None:
    """Return the name of the module that reads files with this suffix, if there is one."""
    suffix = path.suffix.lower()
    return MODULE_OF_SUFFIX.get(suffix) or READ_ONLY_MODULES.get(suffix)


def choose_module(path: Path, has_columns: bool) -> str:
    """Return the name of the module that reads this file or folder.

    With `--columns` a file of any suffix is text, unless it is a `.bin` or starts as files of its
    suffix do.
    """
    size, module = path.stat().st_size, find_format(path)
    if path.is_dir():
        if not list_folder_files(path):
            raise FileError(f"{path} is a folder; name a scan in it")
        return "s3dis" if s3dis.list_object_files(path) else "scenes"
    if module is None and not has_columns:
        raise FileError(
            f"cannot read {path}: a scan's name must end in one of {READ_SUFFIXES}; "
            "if it is text, name its columns with --columns"
        )
    if size == 0:
        raise FileError(f"{path} is empty")
    if has_columns and module in _SIGNATURES:
        with path.open("rb") as stream:
            if not re.match(_SIGNATURES[module], stream.read(_SIGNATURE_BYTES)):
                return "text"
    return module or "text"


def list_folder_files(folder: Path) -> list[Path]:
    """Return the files of a folder that is one scan, and none for any other path."""
    return s3dis.list_object_files(folder) or scenes.list_array_files(folder)


def _reader_of(path: Path, how: ReadRequest) -> Format:
    module = choose_module(path, how.columns is not None)
    if module not in _MODULES_WITH_COLUMNS:
        how.report_unused_columns(path)
    return cast("Format", import_module(f"pointwright.io.{module}"))


def _format_of(path: Path) -> Format:
    return cast("Format", import_module(f"pointwright.io.{find_format(path)}"))


def _drained(clouds: list[PointCloud]) -> Iterator[PointCloud]:
    """The clouds, which the list no longer keeps in memory."""
    while clouds:
        yield clouds.pop(0)


@contextmanager
def _each_notice_once() -> Iterator[None]:
    """What is true of one part of a scan is true of all."""
    seen: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        new = record.getMessage() not in seen
        seen.add(record.getMessage())
        return new

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)
