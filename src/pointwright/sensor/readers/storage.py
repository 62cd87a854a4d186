"""The files that make up a bag, and the container of each."""

import shutil
import tarfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from pointwright.errors import FileError
from pointwright.sensor.paths import (
    BAG_METADATA,
    STORAGE_NAME,
    is_lone_message,
    sort_by_number,
    split_part_name,
)
from pointwright.sensor.readers import mcap_file, ros1, sqlite
from pointwright.sensor.readers.messages import BagChannel, BagMessage, decompress

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_CONTAINERS = {"ROS 1 bag": ros1, "MCAP": mcap_file, "ROS 2 bag in SQLite": sqlite}
_LONE = "ROS 2 message"


def find_storage_files(path: Path, scratch: Path) -> list[Path]:
    """The bag's files in their order. Those that are packed are unpacked into `scratch`."""
    if ".tar" in path.name.lower() and tarfile.is_tarfile(path):
        files = _unpack_archive(path, scratch)
    else:
        files = _list_folder(path) if path.is_dir() else [path]
    return [_decompress_file(file, scratch) if file.suffix == ".zstd" else file for file in files]


def identify_container(file: Path) -> str:
    with file.open("rb") as stream:
        start = stream.read(16)
    for name, container in _CONTAINERS.items():
        if start.startswith(container.MAGIC):
            return name
    if is_lone_message(file):
        return _LONE
    raise FileError(f"{file} is {'not a ROS bag or MCAP file' if start else 'empty'}")


def read_messages(file: Path, damaged: set[int], verify: bool = False) -> Iterator[BagMessage]:
    """Yield the file's messages.

    `damaged` holds the offsets of the chunks to pass over, and gains those that are found.
    `verify` compares MCAP's checksums, which once is enough.
    """
    name = identify_container(file)
    if name == _LONE:
        channel, data = (
            BagChannel("/points", "sensor_msgs/msg/PointCloud2", "cdr"),
            file.read_bytes(),
        )
        yield BagMessage(channel, 0.0, lambda size: data if size < 0 else data[:size])
        return
    container = _CONTAINERS[name]
    if container is mcap_file:
        found = mcap_file.read_mcap(file, damaged, verify)
    else:
        found = ros1.read_ros1(file, damaged) if container is ros1 else sqlite.read_sqlite(file)
    for message in found:
        yield BagMessage(
            message.channel, message.logged, partial(_read_uncompressed, message), message.lost
        )


def _read_uncompressed(message: BagMessage, size: int) -> bytes:
    """ROS 2 can compress each message by itself."""
    data = message.read(size)
    if message.channel.encoding == "cdr" and data.startswith(_ZSTD_MAGIC):
        return decompress(message.read(-1), "zstd")
    return data


def _list_folder(folder: Path) -> list[Path]:
    files = sort_by_number(file for file in folder.iterdir() if STORAGE_NAME.search(file.name))
    if (folder / BAG_METADATA).is_file():
        import yaml

        described = yaml.safe_load((folder / BAG_METADATA).read_bytes()) or {}
        listed = described.get("rosbag2_bagfile_information", {}).get("relative_file_paths", [])
        wanted = [folder / Path(name).name for name in listed]
        if wanted and all(file.exists() for file in wanted):
            return wanted
        if len(wanted) > len(files):
            missing = next(file.name for file in wanted if not file.exists())
            raise FileError(f"{folder} lacks {missing}; to read a part of the bag, name its file")
    if not files:
        raise FileError(f"{folder} holds no .mcap or .db3 file")
    return files


def _unpack_archive(archive: Path, scratch: Path) -> list[Path]:
    files, folders = [], set()
    with tarfile.open(archive, "r|*") as members:
        for member in members:
            name = Path(member.name)
            if member.isfile() and STORAGE_NAME.search(name.name) and not name.name.startswith("."):
                files.append(scratch / name.name)
                run, _ = split_part_name(name.name) or (name.name, 0)
                folders.add(name.parent if name.suffix != ".bag" else name.parent / run)
                with files[-1].open("wb") as target:
                    shutil.copyfileobj(members.extractfile(member), target)  # type: ignore[arg-type]
    if len(folders) != 1:
        raise FileError(f"{archive} must hold one bag, and it holds {len(folders)}")
    return sort_by_number(files)


def _decompress_file(file: Path, scratch: Path) -> Path:
    import zstandard

    with file.open("rb") as source, (scratch / file.stem).open("wb") as target:
        zstandard.ZstdDecompressor().copy_stream(source, target)
    return scratch / file.stem
