"""Telling a recording from a scan by its path.

Every command calls `is_recording`, so this module loads none of the libraries that read one.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from pointwright.errors import FileError

BAG_METADATA = "metadata.yaml"
STORAGE_NAME = re.compile(r"\.(bag(\.active)?|(mcap|db3)(\.zstd)?)$", re.IGNORECASE)
CAPTURE_NAME = re.compile(r"\.(pcap|pcapng|osf)$", re.IGNORECASE)
_ARCHIVE_NAME = re.compile(r"\.tar(\.(gz|xz|bz2))?$", re.IGNORECASE)
# ROS 1 may put each part's own starting time before its number.
_PART_NAME = re.compile(
    r"(.*?)(?:\d{4}(?:-\d\d){5}(?=_\d+\.bag))?_(\d+)\.(?:bag(?:\.active)?|(?:mcap|db3)(?:\.zstd)?)"
)
_NOTE_SUFFIXES = (".json", ".yaml", ".yml", ".md", ".log")
# Little-endian CDR: a stamp, a frame's name, the cloud's size, and a list of fields with x in it.
_CLOUD_MESSAGE = re.compile(rb"\0\x01\0[\0-\3].{8}.\0\0\0[ -~]*\0.{12,300}?\x02\0\0\0x\0", re.S)


def is_recording(path: str | os.PathLike[str]) -> bool:
    """Return whether the path is a bag, a packet capture or a ROS message, and not scans."""
    path = Path(path)
    if os.path.isdir(path):
        return _is_bag_folder(path)
    has_suffix = any(kind.search(path.name) for kind in (STORAGE_NAME, CAPTURE_NAME, _ARCHIVE_NAME))
    return has_suffix or path.name == BAG_METADATA or is_lone_message(path)


def refuse_recording(path: str | os.PathLike[str]) -> None:
    """Raise `FileError` if the path is a recording. It is for the commands that take only scans."""
    if is_recording(path):
        raise FileError(f"{path} is a recording; `pointwright prepare` turns it into scans")


def is_lone_message(path: Path) -> bool:
    """Return whether the file holds one serialised ROS 2 `PointCloud2`."""
    if path.suffix.lower() not in (".bin", ".cdr"):
        return False
    if not os.access(path, os.R_OK) or not path.is_file():
        return False
    with path.open("rb") as stream:
        return _CLOUD_MESSAGE.match(stream.read(1024)) is not None


def sort_by_number(paths: Iterable[Path]) -> list[Path]:
    """Return the paths in the natural order of their names, so that 2 comes before 10."""
    return sorted(paths, key=lambda p: re.sub(r"\d+", lambda n: n[0].zfill(24), p.name))


def split_part_name(name: str) -> tuple[str, int] | None:
    """Return the run's name and the part's number, for a file of a bag that was split."""
    found = _PART_NAME.fullmatch(name)
    return (found[1], int(found[2])) if found else None


def _is_bag_folder(folder: Path) -> bool:
    names = os.listdir(folder) if os.access(folder, os.R_OK) else []
    stored = [name for name in names if STORAGE_NAME.search(name)]
    if stored and BAG_METADATA in names:
        return True
    # ROS 1, and a ROS 2 recorder that was killed, leave numbered parts and no metadata.
    stems = {found and found[0] for found in map(split_part_name, stored)}
    alone = all(name.startswith((".", *stored)) or name.endswith(_NOTE_SUFFIXES) for name in names)
    return len(stems) == 1 and None not in stems and (alone or folder.resolve().name in stems)
