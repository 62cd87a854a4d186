"""A room of the S3DIS data set: a folder of `Annotations/<class>_<n>.txt` with rows x y z r g b."""

import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import FileError
from pointwright.fields import LABEL
from pointwright.io.colour import RGB
from pointwright.io.columns import AXES, cloud_from_columns
from pointwright.io.reading import ReadRequest
from pointwright.io.text.layout import TextLayout
from pointwright.io.text.parsing import BadLineError, parse_block

log = logging.getLogger("pointwright")

CLASSES = (
    "ceiling", "floor", "wall", "beam", "column", "window", "door",
    "table", "chair", "sofa", "bookcase", "board", "clutter",
)  # fmt: skip
_ID_OF = {name: label for label, name in enumerate(CLASSES)} | {"stairs": CLASSES.index("clutter")}
_FOLDER = "Annotations"
_NAME = re.compile(r"([A-Za-z]+)_\d+\.txt")
_LAYOUT = TextLayout(separator=None, names=(*AXES, *RGB))
_USUAL_BYTES = b"0123456789+-.eE \t\r\n"
_STRAY = re.compile(b"[^" + re.escape(_USUAL_BYTES) + b"]")


def list_object_files(room: Path) -> list[Path]:
    """Return the file of each object in a room, or an empty list if the folder is not a room."""
    folder = room if room.name == _FOLDER else room / _FOLDER
    if not os.path.isdir(folder):
        return []
    files = sorted(folder / name for name in os.listdir(folder) if _NAME.fullmatch(name))
    return files if any(_get_class_name(file) in _ID_OF for file in files) else []


def read(room: Path, request: ReadRequest) -> Iterator[PointCloud]:
    """Yield one cloud for each object of the room, labelled with the class in its file's name."""
    for file in list_object_files(room):
        if _get_class_name(file) not in _ID_OF:
            raise FileError(f"{file} is not named after a class of S3DIS: {', '.join(CLASSES)}")
        try:
            columns, _ = parse_block(_read_repaired(file), _LAYOUT)
        except BadLineError as error:
            raise error.to_file_error(file, 0) from error
        columns[LABEL] = np.full(len(columns["x"]), _ID_OF[_get_class_name(file)], np.uint8)
        yield cloud_from_columns(columns, room)


def _get_class_name(file: Path) -> str:
    return file.name.partition("_")[0].lower()


def _read_repaired(file: Path) -> bytes:
    """Return the file's text without the stray bytes that the published data set has.

    Such a byte is replaced by a space, or else removed. If neither gives six numbers, the row is
    left out.
    """
    content = file.read_bytes()
    if not content.translate(None, _USUAL_BYTES):
        return content
    lines = content.splitlines()
    stray = [number for number, line in enumerate(lines) if _STRAY.search(line)]
    for number in stray:
        tries = (_STRAY.sub(filling, lines[number]) for filling in (b" ", b""))
        lines[number] = next((line for line in tries if _is_row(line)), b"")
    lost = sum(not lines[number] for number in stray)
    log.info("%s has stray bytes: %d rows mended, %d left out.", file, len(stray) - lost, lost)
    return b"\n".join(lines)


def _is_row(line: bytes) -> bool:
    try:
        return len(list(map(float, line.split()))) == len(_LAYOUT.names)
    except ValueError:
        return False
