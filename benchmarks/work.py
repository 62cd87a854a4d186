"""The rows of work.toml."""

import ast
import tomllib
from pathlib import Path
from typing import NamedTuple


class Work(NamedTuple):
    """A row of work.toml: our work or a floor. The head of that file explains the fields."""

    setup: str = ""
    call: str = ""
    command: str = ""
    floor: str = ""
    beside: str = ""

    @property
    def names(self) -> set[str]:
        """The Python names that its code uses, which include those of its inputs."""
        code = ast.parse(f"{self.setup}\n{self.call}")
        return {node.id for node in ast.walk(code) if isinstance(node, ast.Name)}


_TABLES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
WORKS = {name: Work(**fields) for name, fields in _TABLES["work"].items()}
FLOORS = {name: Work(**fields) for name, fields in _TABLES["floor"].items()}
