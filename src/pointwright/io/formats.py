"""The table of file formats, and the choice of a module to read or write a file.

A new format is one module with `read` and `write` (see `FormatModule`) and one line in `FORMATS`.
"""

import logging
import os
import re
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import FileError, PointwrightError, UsageError
from pointwright.fields import LABEL
from pointwright.io import s3dis, scenes
from pointwright.io.chunked import ChunkedCloud
from pointwright.io.columns import sanitize_names
from pointwright.io.reading import ReadRequest

log = logging.getLogger("pointwright")

StrPath = str | os.PathLike[str]
Columns = str | Sequence[str] | None

COPC_SUFFIX = ".copc.laz"

_NOT_UTF8 = r"[\udc80-\udcff]"
_SIGNATURE_BYTES = 4096


class FormatModule(Protocol):
    """The functions of a format's module. A read-only format has no `write`."""

    def read(self, path: Path, request: ReadRequest, /) -> Iterator[PointCloud]:
        """Yield the file's points in order, in one or more chunks that have the same fields."""

    def write(self, scan: ChunkedCloud, path: Path, /) -> None:
        """Write the scan atomically, by the rule for writers in `io/chunked.py`."""


@dataclass(frozen=True)
class FileFormat:
    """One entry of `FORMATS`.

    Attributes:
        module: the name of its module in `pointwright.io`.
        signature: a regular expression for the first bytes of its files. If the user names
            columns, a file that starts otherwise is read as text.
        writable: whether the module has `write`.
        takes_columns: whether the reader uses the names that the user gives to columns.
        stores_labels: whether the writer treats the labels otherwise than any other field.
    """

    module: str
    signature: bytes | None = None
    writable: bool = True
    takes_columns: bool = False
    stores_labels: bool = False

    def load(self) -> FormatModule:
        """Import the module, only now: laspy loads more slowly than a small scan is labelled."""
        return cast("FormatModule", import_module(f"pointwright.io.{self.module}"))


_TEXT = FileFormat("text", takes_columns=True)
_S3DIS_ROOM = FileFormat("s3dis", writable=False)
_SCENE_FOLDER = FileFormat("scenes", writable=False)

FORMATS = {
    **dict.fromkeys([".las", ".laz"], FileFormat("las", rb"LASF", stores_labels=True)),
    ".ply": FileFormat("ply", rb"(?i)\W*ply\s"),
    ".pcd": FileFormat("pcd", rb"(?ims).*^\s*FIELDS\s"),
    ".e57": FileFormat("e57", rb"ASTM-E57"),
    ".npy": FileFormat("npy", rb"\x93NUMPY", takes_columns=True),
    ".npz": FileFormat("npz", rb"PK", takes_columns=True),
    ".bin": FileFormat("kitti", takes_columns=True, stores_labels=True),
    **dict.fromkeys([".xyz", ".txt", ".asc", ".csv"], _TEXT),
    ".pts": FileFormat("text", takes_columns=True, stores_labels=True),
    ".ptx": FileFormat("ptx", rb"\W*\d+\s*[\r\n]\s*\d+\s*[\r\n]", writable=False),
}
"""The format of each suffix."""


def find_format(path: Path) -> FileFormat | None:
    """Return the format that the path's suffix names, if there is one."""
    return FORMATS.get(path.suffix.lower())


def can_write(path: Path) -> bool:
    """Return whether the path's suffix names a format that can be written."""
    file_format = find_format(path)
    return file_format is not None and file_format.writable


def describe_suffixes(writable: bool = False) -> str:
    """Return the suffixes that can be read, or only the writable ones, as text for a message."""
    return ", ".join(suffix for suffix, one in FORMATS.items() if one.writable or not writable)


def list_folder_files(folder: Path) -> list[Path]:
    """Return the files of a folder that is one scan, and none for any other path."""
    return s3dis.list_object_files(folder) or scenes.list_array_files(folder)


def detect_format(path: Path, has_columns: bool) -> FileFormat:
    """Return the format in which this file or folder is read.

    The suffix decides, unless the user has named columns. A file is then text if its suffix is
    unknown, or if it lacks the signature of its suffix's format.

    Raises:
        FileError: if the path is an empty file, or in no known format.
    """
    size, file_format = path.stat().st_size, find_format(path)
    if path.is_dir():
        if not list_folder_files(path):
            raise FileError(f"{path} is a folder; name a scan in it")
        return _S3DIS_ROOM if s3dis.list_object_files(path) else _SCENE_FOLDER
    if file_format is None and not has_columns:
        raise FileError(
            f"cannot read {path}: a scan's name must end in one of {describe_suffixes()}; "
            "if it is text, name its columns with `columns=`"
        )
    if size == 0:
        raise FileError(f"{path} is empty")
    if has_columns and file_format is not None and file_format.signature is not None:
        with path.open("rb") as stream:
            if not re.match(file_format.signature, stream.read(_SIGNATURE_BYTES)):
                return _TEXT
    return file_format or _TEXT


def read_chunks(path: Path, request: ReadRequest) -> Generator[PointCloud, None, None]:
    """Yield the chunks from the format's reader. Whatever that raises becomes a one-line error."""
    try:
        file_format = detect_format(path, request.columns is not None)
        if not file_format.takes_columns:
            request.report_unused_columns(path)
        for cloud in file_format.load().read(path, request):
            cloud.label_field = request.options.label_field
            yield cloud
    except PointwrightError:
        raise
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror or error}") from error
    except BaseException as error:  # On a damaged file, parsers raise errors of every type.
        # Each Rust library has its own class for a panic, and none of them is an Exception.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        kind, reason = path.suffix[1:].upper() or "scan", " ".join(str(error).split())[:200]
        raise FileError(f"{path} is cut off, damaged or not a {kind} file ({reason})") from error


def report_label_choice(cloud: PointCloud) -> None:
    """Log which field gives the labels, if another that could give them has other values."""
    names = cloud.label_candidates
    rivals = [n for n in names[1:] if not np.array_equal(cloud.fields[n], cloud.fields[names[0]])]
    if rivals:
        log.warning(
            "Labels are taken from '%s', not from '%s'; `label_field=` chooses.",
            names[0],
            "' or '".join(rivals),
        )


def write(cloud: PointCloud | ChunkedCloud, path: StrPath) -> None:
    """Write a scan in the format of the path's suffix, and log what that format cannot hold.

    A file that exists is replaced, but only once the new one is complete.

    Raises:
        UsageError: if the suffix names no format that can be written.
        FileError: if the file cannot be written.
    """
    path, scan = Path(path), cloud if isinstance(cloud, ChunkedCloud) else ChunkedCloud(cloud)
    check_writable(path)
    file_format = FORMATS[path.suffix.lower()]
    if scan.summary.predicted and scan.summary.label_name != LABEL and file_format.module != "las":
        scan = scan.map_chunks(lambda chunk: chunk.with_label_name(LABEL))
    if file_format.module != "text" and re.search(_NOT_UTF8, "".join(scan.summary.fields)):
        scan = scan.map_chunks(_make_names_utf8)
    file_format.load().write(scan, path)


def select_writable_rows(scan: ChunkedCloud, path: Path) -> ChunkedCloud:
    """Return the rows that `write` stores at this path. LAS may leave out no-return rows."""
    if FORMATS[path.suffix.lower()].module != "las":
        return scan
    from pointwright.io.las.writing import drop_unreachable_origin

    return drop_unreachable_origin(scan)


def _make_names_utf8(cloud: PointCloud) -> PointCloud:
    """Return the cloud with `_` for each byte of a field's name that is not UTF-8."""
    fields = sanitize_names(cloud.fields, "this format", _NOT_UTF8)
    result = cloud.with_arrays(cloud.xyz, fields)
    if cloud.label_field is not None:
        result.label_field = dict(zip(cloud.fields, fields, strict=True))[str(cloud.label_name)]
    return result


def check_writable(path: StrPath) -> None:
    """Raise, before any work starts, the error that `write` would raise for this path."""
    path = Path(path)
    if not can_write(path):
        suffixes = describe_suffixes(writable=True)
        raise UsageError(f"cannot write {path}: a scan's name must end in one of {suffixes}")
    if path.name.lower().endswith(COPC_SUFFIX):
        raise UsageError(
            f"cannot write {path}: the result is plain LAZ, which other programs refuse under a "
            f"COPC name; call it {path.name[: -len(COPC_SUFFIX)]}.laz"
        )
    check_output_path(path)
    FORMATS[path.suffix.lower()].load()  # It may need an extra that is not installed.


def check_output_path(path: Path) -> None:
    """Raise `FileError` if no file of any kind can be written at this path."""
    if os.path.isdir(path):
        raise FileError(f"cannot write {path}: it is a folder")
    folder = find_existing_parent(path)
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise FileError(f"cannot write {path}: {folder} is not a folder that you can write to")


def find_existing_parent(path: Path) -> Path:
    """Return the closest of the path's parents that exists."""
    return next(parent for parent in path.absolute().parents if os.path.exists(parent))
