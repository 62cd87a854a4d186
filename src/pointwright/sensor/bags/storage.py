"""The files that make up a bag, and the container of each."""

import shutil
import tarfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from pointwright.errors import FileError
from pointwright.sensor.bags import mcap_file, ros1, sqlite
from pointwright.sensor.bags.message import Channel, Message, inflate
from pointwright.sensor.sources.kinds import (
    METADATA,
    STORAGE,
    in_number_order,
    is_lone_message,
    split_part_name,
)

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_CONTAINERS = {"ROS 1 bag": ros1, "MCAP": mcap_file, "ROS 2 bag in SQLite": sqlite}
_LONE = "ROS 2 message"


def storage_files(path: Path, scratch: Path) -> list[Path]:
    """The bag's files in their order. Those that are packed are unpacked into `scratch`."""
    if ".tar" in path.name.lower() and tarfile.is_tarfile(path):
        files = _unpacked(path, scratch)
    else:
        files = _listed(path) if path.is_dir() else [path]
    return [_decompressed(file, scratch) if file.suffix == ".zstd" else file for file in files]


def container_of(file: Path) -> str:
    with file.open("rb") as stream:
        start = stream.read(16)
    for name, container in _CONTAINERS.items():
        if start.startswith(container.MAGIC):
            return name
    if is_lone_message(file):
        return _LONE
    raise FileError(f"{file} is {'not a ROS bag or MCAP file' if start else 'empty'}")


def messages(file: Path, damaged: set[int], verify: bool = False) -> Iterator[Message]:
    """Yield the file's messages.

    `damaged` holds the offsets of the chunks to pass over, and gains those that are found.
    `verify` compares MCAP's checksums, which once is enough.
    """
    name = container_of(file)
    if name == _LONE:
        channel, data = Channel("/points", "sensor_msgs/msg/PointCloud2", "cdr"), file.read_bytes()
        yield Message(channel, 0.0, lambda size: data if size < 0 else data[:size])
        return
    container = _CONTAINERS[name]
    if container is mcap_file:
        found = mcap_file.messages(file, damaged, verify)
    else:
        found = ros1.messages(file, damaged) if container is ros1 else sqlite.messages(file)
    for message in found:
        yield Message(message.channel, message.logged, partial(_plain, message), message.lost)


def _plain(message: Message, size: int) -> bytes:
    """ROS 2 can compress each message by itself."""
    data = message.read(size)
    if message.channel.encoding == "cdr" and data.startswith(_ZSTD_MAGIC):
        return inflate(message.read(-1), "zstd")
    return data


def _listed(folder: Path) -> list[Path]:
    files = in_number_order(file for file in folder.iterdir() if STORAGE.search(file.name))
    if (folder / METADATA).is_file():
        import yaml

        described = yaml.safe_load((folder / METADATA).read_bytes()) or {}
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


def _unpacked(archive: Path, scratch: Path) -> list[Path]:
    files, folders = [], set()
    with tarfile.open(archive, "r|*") as members:
        for member in members:
            name = Path(member.name)
            if member.isfile() and STORAGE.search(name.name) and not name.name.startswith("."):
                files.append(scratch / name.name)
                run, _ = split_part_name(name.name) or (name.name, 0)
                folders.add(name.parent if name.suffix != ".bag" else name.parent / run)
                with files[-1].open("wb") as target:
                    shutil.copyfileobj(members.extractfile(member), target)  # type: ignore[arg-type]
    if len(folders) != 1:
        raise FileError(f"{archive} must hold one bag, and it holds {len(folders)}")
    return in_number_order(files)


def _decompressed(file: Path, scratch: Path) -> Path:
    import zstandard

    with file.open("rb") as source, (scratch / file.stem).open("wb") as target:
        zstandard.ZstdDecompressor().copy_stream(source, target)
    return scratch / file.stem
