"""Decorators that compile functions with Numba, and the disk cache for the compiled kernels.

Numba's own cache (`cache=True`) has three faults that matter here. It returns old code after a
change to a kernel in another file. It fails where neither the package nor the home folder can be
written to. It loads the whole compiler to read one entry. `KernelCache` has none of them, but it
needs private names of Numba. Where those are missing or fail, Numba's own cache is used instead.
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
from typing import Any, TypeVar, cast

import numba

try:
    from numba.core.compiler import CompileResult
    from numba.core.runtime import rtsys
    from numba.core.serialize import dumps
    from numba.misc.appdirs import user_cache_dir
except ImportError:
    _HAS_PRIVATE_NAMES = False
else:
    _HAS_PRIVATE_NAMES = True

Function = TypeVar("Function", bound=Callable[..., Any])

log = logging.getLogger("pointwright")

_OPTIONS = {"fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True, "nogil": True}
_USER_ID = os.getuid() if hasattr(os, "getuid") else None
_NOT_CACHED = "Kernels cannot be kept; set NUMBA_CACHE_DIR to a folder that you can write to."
_warn_once = cache(log.warning)


def kernel(function: Function) -> Function:
    """Compile a function for one thread. It uses fast math, so its inputs must be finite."""
    return _compile_with_cache(function, _OPTIONS)


def parallel_kernel(function: Function) -> Function:
    """Compile a function like `kernel`, and run its `prange` loops on all threads.

    It is for kernels that run between PyTorch's operations, whose OpenMP threads it then uses.
    """
    return _compile_with_cache(function, _OPTIONS | {"parallel": True})


def _compile_with_cache(function: Function, options: dict[str, Any]) -> Function:
    if _HAS_PRIVATE_NAMES:
        dispatcher = numba.njit(**options)(function)
        with suppress(AttributeError):
            dispatcher._cache = KernelCache(dispatcher, options)  # What `cache=True` would set.
            return cast(Function, dispatcher)
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # Numba found no folder that it can write to.
        _warn_once(_NOT_CACHED)
        return cast(Function, numba.njit(**options)(function))


class KernelCache:
    """The disk cache of one kernel, with one file for each signature and processor type.

    A file starts with a hash of the kernel's sources, and is ignored when they have changed. The
    pickled machine code follows, or None if that is in Numba's own cache.
    """

    def __init__(self, dispatcher: Any, options: dict[str, Any]) -> None:
        self._dispatcher, self._null_cache = dispatcher, dispatcher._cache
        function = dispatcher.py_func
        self._source = Path(function.__code__.co_filename)
        self._name = f"{self._source.stem}.{function.__name__}"
        compiler = numba.__version__, sorted(options.items())
        self._stamp = _hash_values(compiler, _hash_sources(function.__module__)).encode()
        # This folder is as trusted as the bytecode in it, and serves every user of the install.
        self._pycache = None if numba.config.CACHE_DIR else self._source.parent / "__pycache__"

    def __getattr__(self, name: str) -> Any:
        """Leave the rest of Numba's cache interface to its cache that does nothing."""
        return getattr(self._null_cache, name)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the compiled kernel for a signature, or None if Numba has to compile it."""
        try:
            for path in self._list_paths(signature, context):
                with suppress(OSError, EOFError, pickle.UnpicklingError), path.open("rb") as file:
                    if self._is_trusted(path, file.fileno()) and file.read(64) == self._stamp:
                        if (parts := pickle.load(file)) is None:
                            break
                        rtsys.initialize(context)
                        return CompileResult._rebuild(context, *parts)
            else:
                _warn_once("Compiling kernels, which later runs reuse.")
                return None
        except Exception:  # A private name may have changed in any way.
            log.debug("Could not load the kernel %s.", self._name, exc_info=True)
        return self._switch_to_numba_cache().load_overload(signature, context)

    def save_overload(self, signature: Any, result: Any) -> None:
        """Store a kernel that Numba has just compiled."""
        try:
            self._write_entry(signature, result.target_context, dumps(result._reduce()))
        except Exception:  # A private name may have changed in any way.
            log.debug("Could not save the kernel %s.", self._name, exc_info=True)
            self._switch_to_numba_cache().save_overload(signature, result)
            with suppress(Exception):  # If this fails, loading fails too, and also switches.
                self._write_entry(signature, self._dispatcher.targetctx, pickle.dumps(None))

    def _switch_to_numba_cache(self) -> Any:
        """Give the kernel the cache of `cache=True`, and return that cache."""
        try:
            self._dispatcher.enable_caching()
        except RuntimeError:  # Numba found no folder that it can write to.
            _warn_once(_NOT_CACHED)
            self._dispatcher._cache = self._null_cache
        return self._dispatcher._cache

    def _write_entry(self, signature: Any, context: Any, content: bytes) -> None:
        """Write an entry atomically, into the first folder that is writable and trusted."""
        for path in self._list_paths(signature, context):
            temporary = path.with_suffix(f".{os.urandom(8).hex()}")
            with suppress(OSError):
                mode = 0o755 if path.parent == self._pycache else 0o700
                path.parent.mkdir(mode, parents=True, exist_ok=True)
                try:
                    with temporary.open("xb") as file:
                        if not self._is_trusted(path, file.fileno()):
                            continue
                        file.write(self._stamp + content)
                    temporary.replace(path)
                    return
                finally:
                    temporary.unlink(missing_ok=True)
        _warn_once(_NOT_CACHED)

    def _list_paths(self, signature: Any, context: Any) -> Iterator[Path]:
        """Yield the places where the entry for a signature may be, the preferred one first."""
        target = context.codegen().magic_tuple(), sys.implementation.cache_tag
        name = f"{self._name}-{_hash_values(self._source, signature, target)[:16]}.kernel"
        if self._pycache:
            yield self._pycache / name
        yield from (folder / name for folder in _list_private_folders())

    def _is_trusted(self, path: Path, descriptor: int) -> bool:
        """Return whether no other user could have written the entry, which will be unpickled."""
        if path.parent == self._pycache or _USER_ID is None:  # Windows uses the user's profile.
            return True
        # The open file is checked too, because its folder may have been replaced in the meantime.
        folder, file = path.parent.lstat(), os.fstat(descriptor)
        return folder.st_uid == file.st_uid == _USER_ID and not folder.st_mode & 0o077


def _list_private_folders() -> Iterator[Path]:
    """Yield this user's folders in NUMBA_CACHE_DIR, the user's cache and the temporary folder."""
    name = "pointwright-kernels" if _USER_ID is None else f"pointwright-kernels-{_USER_ID}"
    if numba.config.CACHE_DIR:
        yield Path(numba.config.CACHE_DIR, name)
    if os.path.isabs(home := user_cache_dir()):  # Without a home, it starts with "~".
        yield Path(home, name)
    with suppress(FileNotFoundError):
        yield Path(tempfile.gettempdir(), name)


@cache
def _hash_sources(module_name: str) -> str:
    """Return a hash of a module's text, and of the kernels and constants that it imports."""
    module = sys.modules[module_name]
    parts: list[object] = [Path(str(module.__file__)).read_bytes()]
    for value in vars(module).values():
        if isinstance(value, int | float | tuple):
            parts.append(value)
        elif isinstance(value, ModuleType) or hasattr(value, "__wrapped__"):
            origin = value.__name__ if isinstance(value, ModuleType) else value.__module__
            if origin != module_name and origin.partition(".")[0] == module_name.partition(".")[0]:
                parts.append(_hash_sources(origin))
    return _hash_values(*parts)


def _hash_values(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()
