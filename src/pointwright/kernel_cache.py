"""Compiled kernels on disk.

Numba's own cache gives old code after a change to a kernel that another file calls, fails where
neither the package nor the home can be written, and loads the whole compiler to read one entry.
"""

import hashlib
import logging
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

_USER = os.getuid() if hasattr(os, "getuid") else None
_say_once = cache(logging.getLogger("pointwright").warning)


class KernelCache(NullCache):
    """One kernel's entries: a file for each signature and processor, led by its sources' stamp."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self._source = Path(function.__code__.co_filename)
        self._name = f"{self._source.stem}.{function.__name__}"
        made_by = numba.__version__, sorted(options.items())
        self._stamp = _digest(made_by, _sources_stamp(function.__module__)).encode()
        # Beside the bytecode, it is trusted as that is, and serves every user of the install.
        self._beside = None if numba.config.CACHE_DIR else self._source.parent / "__pycache__"

    def load_overload(self, signature: Any, context: Any) -> Any:
        for path in self._paths(signature, context):
            with suppress(OSError, EOFError, pickle.UnpicklingError), path.open("rb") as file:
                if self._is_trusted(path, file.fileno()) and file.read(64) == self._stamp:
                    rtsys.initialize(context)
                    return CompileResult._rebuild(context, *pickle.load(file))
        _say_once("Compiling kernels, which later runs reuse.")
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        content = self._stamp + dumps(result._reduce())
        for path in self._paths(signature, result.target_context):
            temporary = path.with_suffix(f".{os.urandom(8).hex()}")
            with suppress(OSError):
                path.parent.mkdir(0o755 if path.parent == self._beside else 0o700, True, True)
                try:
                    with temporary.open("xb") as file:
                        if not self._is_trusted(path, file.fileno()):
                            continue
                        file.write(content)
                    temporary.replace(path)
                    return
                finally:
                    temporary.unlink(missing_ok=True)
        _say_once("Kernels cannot be kept; set NUMBA_CACHE_DIR to a folder that you can write to.")

    def _paths(self, signature: Any, context: Any) -> Iterator[Path]:
        target = context.codegen().magic_tuple(), sys.implementation.cache_tag
        name = f"{self._name}-{_digest(self._source, signature, target)[:16]}.kernel"
        if self._beside:
            yield self._beside / name
        yield from (folder / name for folder in _private_folders())

    def _is_trusted(self, path: Path, descriptor: int) -> bool:
        """Entries are unpickled, so none may come from a folder that others can write to."""
        if path.parent == self._beside or _USER is None:  # Windows has these in the user's profile.
            return True
        # The open file is asked too, since its folder may have been swapped since.
        folder, file = path.parent.lstat(), os.fstat(descriptor)
        return folder.st_uid == file.st_uid == _USER and not folder.st_mode & 0o077


def _private_folders() -> Iterator[Path]:
    """In the folder that Numba is told to use, else the user's cache, else the temporary one."""
    name = "pointwright-kernels" if _USER is None else f"pointwright-kernels-{_USER}"
    if numba.config.CACHE_DIR:
        yield Path(numba.config.CACHE_DIR, name)
    if os.path.isabs(home := user_cache_dir()):  # Without a home, it starts with "~".
        yield Path(home, name)
    with suppress(FileNotFoundError):
        yield Path(tempfile.gettempdir(), name)


@cache
def _sources_stamp(module_name: str) -> str:
    """Changes with a module's text, and with the kernels and constants that it imports."""
    module = sys.modules[module_name]
    parts: list[object] = [Path(str(module.__file__)).read_bytes()]
    for value in vars(module).values():
        if isinstance(value, int | float | tuple):
            parts.append(value)
        elif isinstance(value, ModuleType) or hasattr(value, "__wrapped__"):
            origin = value.__name__ if isinstance(value, ModuleType) else value.__module__
            if origin != module_name and origin.partition(".")[0] == module_name.partition(".")[0]:
                parts.append(_sources_stamp(origin))
    return _digest(*parts)


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()
