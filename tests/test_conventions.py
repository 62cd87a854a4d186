"""Rules that hold for all of the package's source."""

import ast
import inspect
import re
import subprocess
import sys
import tomllib
import typing
from collections import defaultdict
from fnmatch import fnmatch
from pathlib import Path

import pytest

import pointwright as pw
from pointwright.complete.model import CompleteModel
from pointwright.segment.model import SegmentModel

PACKAGE = Path(pw.__file__).parent
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z\d-]*")
# A command for the user to type is the same wherever the message is shown.
WHOLE_COMMAND = re.compile(r"`pointwright [^`]*`|^pip install .*")


@pytest.fixture(scope="module")
def modules():
    """The syntax tree of each source file, by its path inside the package."""
    paths = sorted(PACKAGE.rglob("*.py"))
    assert PACKAGE / "cloud.py" in paths
    return {path.relative_to(PACKAGE).as_posix(): ast.parse(path.read_bytes()) for path in paths}


def iter_strings(node):
    """Yield the strings and docstrings below a node. An f-string is yielded whole."""
    if isinstance(node, ast.JoinedStr):
        yield ast.unparse(node)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    else:
        for child in ast.iter_child_nodes(node):
            yield from iter_strings(child)


def find_flags(tree):
    texts = (WHOLE_COMMAND.sub("", text) for text in iter_strings(tree))
    return {flag for text in texts for flag in FLAG.findall(text)}


def test_only_the_command_line_spells_flags(modules):
    flags = {name: find_flags(tree) for name, tree in modules.items()}
    assert "--overwrite" in flags["cli/options.py"]
    below = {name: found for name, found in flags.items() if found and not name.startswith("cli/")}
    del below["options.py"]  # It turns keywords into flags.
    assert below == {}


def test_no_class_name_is_defined_twice(modules):
    places = defaultdict(list)
    for name, tree in modules.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef):
                places[node.name.lstrip("_")].append(name)
    assert places["PointCloud"] == ["cloud.py"]
    assert {name: files for name, files in places.items() if len(files) > 1} == {}


IMPORT_WITHOUT_TORCH = """
import importlib, sys

sys.modules["torch"] = None
for name in sys.argv[1:]:
    try:
        importlib.import_module(name)
    except ModuleNotFoundError as error:  # An extra may have no wheel for this system.
        if error.name.startswith(("torch", "pointwright")):
            raise
"""


def test_only_the_listed_modules_load_torch(modules):
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))
    contracts = project["tool"]["importlinter"]["contracts"]
    (allowed,) = (c["allowed_importers"] for c in contracts if c["type"] == "protected")
    names = [f"pointwright.{file.removesuffix('.py').replace('/', '.')}" for file in modules]
    others = [
        name.removesuffix(".__init__")
        for name in names
        if not any(fnmatch(f"{name}.", f"{pattern}.*") for pattern in allowed)
    ]
    assert {"pointwright.segment.model", "pointwright.learn.onnx.runtime"} <= set(others)
    subprocess.run([sys.executable, "-c", IMPORT_WITHOUT_TORCH, *others], check=True)


def list_public_functions():
    """Return the exported functions, and the public methods of exported classes and of models."""
    members = {name: getattr(pw, name) for name in pw.__all__}
    classes = {value for value in members.values() if inspect.isclass(value)}
    for owner in classes | {SegmentModel, CompleteModel}:
        names = (name for name in vars(owner) if not name.startswith("_"))
        members |= {f"{owner.__name__}.{name}": getattr(owner, name) for name in names}
    functions = {
        name: value
        for name, value in members.items()
        if inspect.isfunction(value) or inspect.ismethod(value)
    }
    assert {"read", "prepare", "SegmentModel.segment"} <= set(functions)
    return functions


def test_no_public_function_takes_arbitrary_keywords():
    assert [
        name
        for name, function in list_public_functions().items()
        for parameter in inspect.signature(function).parameters.values()
        if parameter.kind is parameter.VAR_KEYWORD
    ] == []


def test_the_type_hints_of_public_functions_can_be_evaluated():
    for name, function in list_public_functions().items():
        assert "return" in typing.get_type_hints(function), name
