import platform
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging import markers
from packaging.requirements import Requirement

import pointwright as pw
from pointwright import extras

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))
DECLARED = PROJECT["project"]["optional-dependencies"]


@pytest.fixture
def system(monkeypatch):
    """Pretends to be this system, with only the packages named."""

    def pretend(name, machine, python, installed=()):
        environment = markers.default_environment() | {
            "sys_platform": {"Linux": "linux", "Windows": "win32"}[name],
            "platform_machine": machine,
            "python_version": python,
        }
        monkeypatch.setattr(markers, "default_environment", lambda: dict(environment))
        monkeypatch.setattr(platform, "system", lambda: name)
        monkeypatch.setattr(platform, "machine", lambda: machine)
        monkeypatch.setattr(platform, "python_version_tuple", lambda: python.split("."))
        monkeypatch.setattr(metadata, "distributions", lambda name: [name] * (name in installed))

    return pretend


def find_included_extras(extra):
    wanted = [Requirement(text) for text in DECLARED[extra]]
    return {extra}.union(
        *(find_included_extras(e) for r in wanted if r.name == "pointwright" for e in r.extras)
    )


def test_every_extra_is_described_and_is_part_of_all():
    assert (
        set(extras.EXTRAS)
        == set(DECLARED) - {"all", "dev"}
        == find_included_extras("all") - {"all"}
    )


def test_the_remedy_names_the_missing_packages_and_never_pointwright(system):
    system("Windows", "AMD64", "3.12", installed=["torch", "onnx", "onnx-ir", "platformdirs"])
    wanted = extras.explain_install("export").removeprefix("run: pip install ").split()
    assert {Requirement(text.strip('"')).name for text in wanted} == {
        "onnxruntime",
        "onnxscript",
        "protobuf",
    }


@pytest.mark.parametrize(("name", "told"), [("Linux", True), ("Windows", False)])
def test_linux_users_are_told_of_the_small_torch(system, name, told):
    system(name, "x86_64", "3.12")
    assert (extras.CPU_TORCH in extras.explain_install("torch")) == told


def test_a_part_without_a_wheel_says_why_it_is_missing(system, monkeypatch):
    system("Linux", "aarch64", "3.12", installed=["trimesh"])
    monkeypatch.setitem(sys.modules, "embreex", None)
    with pytest.raises(pw.PointwrightError) as refusal:
        extras.require_extra("meshes")
    assert "no wheel of embreex for Python 3.12 on Linux aarch64" in str(refusal.value)
    assert "pip install" not in str(refusal.value)


def test_a_missing_extra_has_no_version(monkeypatch):
    assert extras.get_installed_version("meshes") == metadata.version("trimesh")
    monkeypatch.setitem(sys.modules, "trimesh", None)
    assert extras.get_installed_version("meshes") is None
