import os
import subprocess
import sys
import tempfile
from functools import cache
from importlib import import_module, invalidate_caches
from types import SimpleNamespace

import numba
import pytest

from pointwright.runtime import jit

COMPILING = "Compiling kernels, which later runs reuse."
INNER = "import numba\n@numba.njit\ndef step(x):\n    return x + {}\n"
OUTER = """
from pointwright.runtime.jit import kernel
from sample.inner import step
from sample.sizes import SCALE

@kernel
def scaled_step(x):
    return SCALE * step(x)
"""
posix = pytest.mark.skipif(os.name != "posix", reason="modes and owners")


@pytest.fixture
def package(tmp_path, monkeypatch):
    folder = tmp_path / "sample"
    folder.mkdir()
    for name, text in {"inner": INNER.format(1), "outer": OUTER, "sizes": "SCALE = 10"}.items():
        (folder / f"{name}.py").write_text(text, "utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr(jit, "user_cache_dir", lambda: str(tmp_path / "home"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return folder


@pytest.fixture
def fresh_run(caplog, monkeypatch):
    """The kernel's answer and the notices, as a new process would have them."""

    def run():
        for name in [name for name in sys.modules if name.partition(".")[0] == "sample"]:
            del sys.modules[name]
        invalidate_caches()
        jit._hash_sources.cache_clear()
        monkeypatch.setattr(jit, "_warn_once", cache(jit._warn_once.__wrapped__))
        caplog.clear()
        return import_module("sample.outer").scaled_step(1), caplog.messages

    return run


def lock(package):
    """Nothing can be cached in the package, even by root."""
    (package / "__pycache__").touch()


def test_a_second_process_neither_compiles_nor_loads_the_compiler(package, fresh_run):
    assert fresh_run() == (20, [COMPILING])
    script = (
        "import sys; from sample.outer import scaled_step; "
        "print(scaled_step(1), 'numba.np.linalg' in sys.modules)"
    )
    second = subprocess.run(
        [sys.executable, "-c", script],
        cwd=package.parent,
        env=os.environ | {"NUMBA_CACHE_DIR": ""},
        capture_output=True,
        encoding="utf-8",
    )
    assert (second.stdout.split(), second.stderr) == (["20", "False"], "")


def test_an_edit_to_an_imported_kernel_or_constant_is_never_missed(package, fresh_run):
    fresh_run()
    (package / "inner.py").write_text(INNER.format(2), "utf-8")
    assert fresh_run() == (30, [COMPILING])
    (package / "sizes.py").write_text("SCALE = 20", "utf-8")
    assert fresh_run() == (60, [COMPILING])
    assert len(list(package.rglob("*.kernel"))) == 1


def test_an_entry_that_is_cut_off_is_compiled_again(package, fresh_run):
    fresh_run()
    [entry] = package.rglob("*.kernel")
    entry.write_bytes(entry.read_bytes()[:500])
    assert fresh_run() == (20, [COMPILING])
    assert fresh_run() == (20, [])


@pytest.mark.parametrize("home", ["usable", "locked", "missing"])
def test_a_read_only_install_still_caches(package, fresh_run, tmp_path, monkeypatch, home):
    lock(package)
    monkeypatch.chdir(package)
    if home == "locked":
        (tmp_path / "home").touch()
    if home == "missing":
        monkeypatch.setattr(jit, "user_cache_dir", lambda: "~/.cache")
    assert fresh_run() == (20, [COMPILING])
    assert fresh_run() == (20, [])
    [entry] = tmp_path.rglob("*.kernel")
    assert entry.parents[1] == (tmp_path / "home" if home == "usable" else tmp_path)


@posix
def test_a_folder_that_others_can_write_to_is_not_used(package, fresh_run, tmp_path):
    lock(package)
    (tmp_path / "home").touch()
    fresh_run()
    [entry] = tmp_path.rglob("*.kernel")
    entry.parent.chmod(0o777)
    answer, [compiling, not_kept] = fresh_run()
    assert (answer, compiling) == (20, COMPILING)
    assert "NUMBA_CACHE_DIR" in not_kept


def assert_numba_caches(package, fresh_run):
    """The first run compiles the kernel, and the second loads it from Numba's own cache."""
    for hits in (0, 1):
        assert fresh_run()[0] == 20
        assert sys.modules["sample.outer"].scaled_step.stats.cache_hits.total() == hits
    assert list(package.rglob("*.nbi"))


def test_numba_s_own_cache_serves_if_a_private_name_is_missing(package, fresh_run, monkeypatch):
    monkeypatch.delattr("numba.core.serialize.dumps")
    monkeypatch.delitem(sys.modules, jit.__name__)
    monkeypatch.setattr("pointwright.runtime.jit", jit)  # The import below replaces it.
    import_module(jit.__name__)
    monkeypatch.setattr("numba.core.serialize.dumps", jit.dumps, raising=False)
    assert_numba_caches(package, fresh_run)
    assert not list(package.rglob("*.kernel"))


def test_numba_s_own_cache_serves_if_saving_fails(package, fresh_run, monkeypatch):
    monkeypatch.setattr(jit, "dumps", lambda parts, new_argument: b"")
    assert_numba_caches(package, fresh_run)


def test_numba_s_own_cache_serves_if_loading_fails(package, fresh_run, monkeypatch):
    monkeypatch.setattr(jit, "CompileResult", SimpleNamespace())
    fresh_run()
    assert_numba_caches(package, fresh_run)


@pytest.mark.parametrize("fault", [("_HAS_PRIVATE_NAMES", False), ("dumps", None)])
def test_a_kernel_runs_where_neither_cache_works(package, fresh_run, tmp_path, monkeypatch, fault):
    lock(package)
    (tmp_path / "home").touch()
    monkeypatch.setattr(
        "numba.misc.appdirs.user_cache_dir", lambda *_, **__: str(tmp_path / "home")
    )
    monkeypatch.setattr(jit, *fault)
    answer, messages = fresh_run()
    assert answer == 20
    assert "NUMBA_CACHE_DIR" in messages[-1]
