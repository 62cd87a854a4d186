"""Finding the files that make up a bag, and reading the messages of each, in any container."""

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
from pointwright.sensor.readers import containers
from pointwright.sensor.readers.containers import BagChannel, BagMessage

_ROS1, _MCAP, _SQLITE, _LONE_MESSAGE = "ROS 1 bag", "MCAP", "ROS 2 bag in SQLite", "ROS 2 message"
_MAGICS = {
    _ROS1: containers.ROS1_MAGIC,
    _MCAP: containers.MCAP_MAGIC,
    _SQLITE: containers.SQLITE_MAGIC,
}
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def find_storage_files(path: Path, scratch: Path) -> list[Path]:
    """Return the bag's files in their order. Archived or compressed ones go into `scratch`."""
    if ".tar" in path.name.lower() and tarfile.is_tarfile(path):
        files = _unpack_archive(path, scratch)
    else:
        files = _list_folder(path) if path.is_dir() else [path]
    return [_decompress_file(file, scratch) if file.suffix == ".zstd" else file for file in files]


def identify_container(file: Path) -> str:
    """Return the name of the file's container, by its first bytes, or raise `FileError`."""
    with file.open("rb") as stream:
        start = stream.read(16)
    for name, magic in _MAGICS.items():
        if start.startswith(magic):
            return name
    if is_lone_message(file):
        return _LONE_MESSAGE
    raise FileError(f"{file} is {'not a ROS bag or MCAP file' if start else 'empty'}")


def read_messages(file: Path, damaged: set[int], verify: bool = False) -> Iterator[BagMessage]:
    """Yield the file's messages.

    `damaged` holds the offsets of the chunks to skip, and gains those that are found. `verify`
    compares MCAP's checksums, which is needed only on the first pass.
    """
    container = identify_container(file)
    if container == _LONE_MESSAGE:
        data = file.read_bytes()
        channel = BagChannel("/points", "sensor_msgs/msg/PointCloud2", "cdr")
        yield BagMessage(channel, 0.0, lambda most: data if most < 0 else data[:most])
        return
    if container == _MCAP:
        messages = containers.read_mcap(file, damaged, verify)
    elif container == _ROS1:
        messages = containers.read_ros1(file, damaged)
    else:
        messages = containers.read_sqlite(file)
    for message in messages:
        read = partial(_read_uncompressed, message)
        yield BagMessage(message.channel, message.logged, read, message.lost)


def _read_uncompressed(message: BagMessage, most: int) -> bytes:
    """Return a message's bytes. One that ROS 2 compressed by itself is decompressed, whole."""
    data = message.read(most)
    if message.channel.encoding == "cdr" and data.startswith(_ZSTD_MAGIC):
        return containers.decompress(message.read(-1), "zstd")
    return data


def _list_folder(folder: Path) -> list[Path]:
    """Return the files that the bag's metadata lists, or else all its storage files."""
    files = sort_by_number(file for file in folder.iterdir() if STORAGE_NAME.search(file.name))
    if (folder / BAG_METADATA).is_file():
        import yaml

        metadata = yaml.safe_load((folder / BAG_METADATA).read_bytes()) or {}
        listed = metadata.get("rosbag2_bagfile_information", {}).get("relative_file_paths", [])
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
    """Return the storage files of the one bag in a tar archive, copied into `scratch`."""
    files, bags = [], set()
    with tarfile.open(archive, "r|*") as members:
        for member in members:
            name = Path(member.name)
            if member.isfile() and STORAGE_NAME.search(name.name) and not name.name.startswith("."):
                files.append(scratch / name.name)
                run, _ = split_part_name(name.name) or (name.name, 0)
                bags.add(name.parent if name.suffix != ".bag" else name.parent / run)
                with files[-1].open("wb") as target:
                    shutil.copyfileobj(members.extractfile(member), target)  # type: ignore[arg-type]
    if len(bags) != 1:
        raise FileError(f"{archive} must hold one bag, and it holds {len(bags)}")
    return sort_by_number(files)


def _decompress_file(file: Path, scratch: Path) -> Path:
    import zstandard

    with file.open("rb") as source, (scratch / file.stem).open("wb") as target:
        zstandard.ZstdDecompressor().copy_stream(source, target)
    return scratch / file.stem
