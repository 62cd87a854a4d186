"""Arrays put aside while a scan that is larger than memory is worked on."""

import math
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pointwright.errors import FileError

Shelved = Callable[[], np.ndarray]
"""Gives an array back."""
Shelf = Callable[[np.ndarray], Shelved]
"""Puts an array aside."""


@dataclass(slots=True)
class _Place:
    """Smaller than a closure, which counts where a shuffled survey needs a million."""

    file: BinaryIO
    start: int
    dtype: np.dtype
    shape: tuple[int, ...]

    def __call__(self) -> np.ndarray:
        self.file.seek(self.start)
        return np.fromfile(self.file, self.dtype, math.prod(self.shape)).reshape(self.shape)


def in_memory(array: np.ndarray) -> Shelved:
    """The shelf for a scan that is in memory anyway."""
    return lambda: array


@contextmanager
def on_disk(folder: Path) -> Iterator[Shelf]:
    """A shelf in a file without a name, of which even a killed process leaves nothing."""
    with _naming(folder):
        file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115

    def put(array: np.ndarray) -> Shelved:
        start = file.seek(0, 2)
        content = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        with _naming(folder):
            while content:
                content = content[file.write(content) :]
        return _Place(file, start, array.dtype, array.shape)

    with file:
        yield put


@contextmanager
def _naming(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(
            f"cannot write working data in {folder}: {error.strerror}; try another --scratch"
        ) from error
