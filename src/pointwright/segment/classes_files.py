"""Classes files in the data: which one applies to each scan, and the classes that they name."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from pointwright.errors import DataError, FileError
from pointwright.io.formats import StrPath
from pointwright.segment.classes import (
    MAX_CLASSES,
    Classes,
    IdLists,
    LabelMap,
    invert_id_lists,
    read_id_lists,
)

log = logging.getLogger("pointwright")

FOLDER_FILE_NAME = "classes.yaml"
# LAS leaves the ids from here on to its users.
_FIRST_FREE_ID = 64


@dataclass(frozen=True)
class ClassesFiles:
    """The files that say what the label ids of some scans mean.

    Attributes:
        given: the contents of the file of `classes=`, if there is one.
        file_of_scan: the `classes.yaml` of each scan that has one in its folder or above.
        contents: the contents of each of those files.
        unused: a file that `select_for_training` has left out.
    """

    given: IdLists | None
    file_of_scan: dict[Path, Path]
    contents: dict[Path, IdLists]
    unused: Path | None = None

    @classmethod
    def find(
        cls, scans: Iterable[Path], folders: Sequence[StrPath], given: StrPath | None
    ) -> "ClassesFiles":
        """Read the file `given`, and the nearest `classes.yaml` above each scan within `folders`.

        The first folder is the data's. `given` takes the place of the file at the top of it,
        unless that file has shared ids: those describe the scans, and cannot describe a model.
        """
        listed = None if given is None else read_id_lists(Path(given))
        roots = [Path(os.path.abspath(folder)) for folder in folders]
        nearest = {scan: _find_nearest_file(scan, roots) for scan in scans}
        contents = {}
        for file in dict.fromkeys(filter(None, nearest.values())):
            is_replaced = listed is not None and file.parent == roots[0]
            try:
                own = read_id_lists(file)
            except FileError as error:
                if is_replaced:
                    continue
                raise FileError(f"{error}. If it is not for these scans, rename it") from error
            if not is_replaced or _has_shared_ids(own):
                contents[file] = own
            elif own != listed:
                log.info("`classes=` is used in place of %s.", file)
        used = {scan: file for scan, file in nearest.items() if file and file in contents}
        return cls(listed, used, contents)

    def get_id_lists(self, scan: Path) -> IdLists | None:
        """Return the contents of the file that applies to a scan, if any does."""
        return self.contents[self.file_of_scan[scan]] if scan in self.file_of_scan else self.given

    def select_for_training(self, scans: Sequence[Path], data: StrPath) -> "ClassesFiles":
        """Return these files, less those of the training scans if they cannot name the classes.

        Without `classes=`, they cannot if some scan has none. A lone file at the top of the data
        tells no folders apart, so it too counts only as `classes=`, unless it has shared ids.

        Raises:
            DataError: if the folders' files differ, and some scan has none.
        """
        files = list(dict.fromkeys(filter(None, map(self.file_of_scan.get, scans))))
        if self.given is not None or not files:
            return self
        lists = [self.contents[file] for file in files]
        are_alike = all(other == lists[0] and not _has_shared_ids(other) for other in lists)
        without = [scan for scan in scans if scan not in self.file_of_scan]
        if without and not are_alike:
            raise DataError(
                f"other folders have a {FOLDER_FILE_NAME}, but none says what the ids of "
                f"{without[0]} mean: put one beside it, or give `classes=`"
            )
        is_at_top = files == [Path(os.path.abspath(data), FOLDER_FILE_NAME)]
        if not without and not (is_at_top and are_alike):
            return self
        others = {scan: file for scan, file in self.file_of_scan.items() if file not in files}
        return replace(self, file_of_scan=others, unused=files[0])

    def list_classes(self, scans: Sequence[Path], base: Classes | None) -> Classes | None:
        """Return the classes of `classes=`, or else all that the scans' files name, if any.

        A model of one class would tell nothing apart, so a lone class is added to those of `base`.
        """
        files = dict.fromkeys(filter(None, map(self.file_of_scan.get, scans)))
        lists = [self.given] if self.given else [self.contents[file] for file in files]
        if not lists:
            return None
        classes = merge_id_lists(lists, base)
        if base is None or len(classes) > 1:
            return classes
        taken = set(classes.known_ids)
        old = {name: tuple(i for i in ids if i not in taken) for name, ids in base.id_lists.items()}
        return merge_id_lists([old | classes.id_lists], None)

    def map_ids(self, scans: Iterable[Path], classes: Classes) -> dict[Path, LabelMap]:
        """Return what the ids of each scan mean to a model. All the maps number sets alike.

        A folder's file that names other classes is not used if it agrees on the rest, as when
        the model merges some of the folder's classes.

        Raises:
            DataError: if a folder's file names other classes, and does not agree on the rest.
        """
        usual = classes.id_lists if self.given is None else self.given
        file_of_scan = {scan: self.file_of_scan.get(scan) for scan in scans}
        lists: dict[Path | None, IdLists] = {}
        for file, scan_count in Counter(file_of_scan.values()).items():
            own = usual if file is None else self.contents[file]
            unknown = ", ".join(name for name in own if name not in classes.names)
            lists[file] = usual if unknown else own
            if unknown and (file is None or not _agrees_with(own, usual)):
                raise DataError(
                    f"{file or 'the classes file'} must name the model's classes: "
                    f"{', '.join(classes.names)}. Rename or remove {unknown} in it"
                )
            if unknown:
                log.warning("%s is not used, as the model has no class %s.", file, unknown)
            elif own != usual:
                log.info("%s gives the ids of %d of the scans.", file, scan_count)
        maps = dict(zip(lists, LabelMap.make_all(classes.names, lists.values()), strict=True))
        return {scan: maps[file] for scan, file in file_of_scan.items()}


def read_label_maps(
    scans: Sequence[Path], data: StrPath, classes: Classes, given: StrPath | None
) -> dict[Path, LabelMap]:
    """Return what the ids of each scan of `data` mean to a model with these classes."""
    return ClassesFiles.find(scans, [data], given).map_ids(scans, classes)


def merge_id_lists(lists: Sequence[IdLists], base: Classes | None) -> Classes:
    """Return a class for each name in the lists, with ids that no other class has.

    A class writes the first id that a list gives to it alone. If there is none, or an earlier
    class writes it, the class writes its id in the model `base`, or else an unused one. It also
    keeps the other ids that mean only this class in every list.
    """
    names = tuple(dict.fromkeys(name for listed in lists for name in listed))
    if len(names) > MAX_CLASSES:
        raise DataError(f"there are {len(names):,} classes, and the limit is {MAX_CLASSES}")
    meanings = [invert_id_lists(listed) for listed in lists]
    own = [
        (name, label)
        for listed, names_of_id in zip(lists, meanings, strict=True)
        for name, ids in listed.items()
        for label in ids
        if names_of_id[label] == (name,)
    ]
    of_base = zip(base.names, base.written_ids, strict=True) if base else ()
    written: dict[str, int] = {}
    for name, label in [*own, *of_base]:
        if name in names and label not in written.values():
            written.setdefault(name, label)
    taken = set(written.values()).union(*meanings)
    free_ids = (label for label in count(_FIRST_FREE_ID) if label not in taken)
    ids = {name: [written[name] if name in written else next(free_ids)] for name in names}
    for name, label in dict.fromkeys(own):
        is_unique = all(one.get(label, (name,)) == (name,) for one in meanings)
        if is_unique and label not in written.values():
            ids[name].append(label)
    return Classes.from_id_lists(ids)


def _find_nearest_file(scan: Path, roots: Sequence[Path]) -> Path | None:
    """Return the first `classes.yaml` on the way up from a scan, within one of the folders."""
    path = Path(os.path.abspath(scan))
    for folder in (path, *path.parents):  # A scan may itself be a folder.
        if not any(map(folder.is_relative_to, roots)):
            break
        if os.path.lexists(folder / FOLDER_FILE_NAME):
            return folder / FOLDER_FILE_NAME
    return None


def _has_shared_ids(listed: IdLists) -> bool:
    return any(len(names) > 1 for names in invert_id_lists(listed).values())


def _agrees_with(listed: IdLists, usual: Mapping[str, Sequence[int]]) -> bool:
    """Return whether `listed` shares no id, and gives no class of `usual` another id."""
    common = listed.keys() & usual.keys()
    return not _has_shared_ids(listed) and all({*listed[name]} <= {*usual[name]} for name in common)
