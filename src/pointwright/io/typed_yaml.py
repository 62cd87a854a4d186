"""YAML that a person types."""

from pathlib import Path

import yaml

from pointwright.errors import FileError


def read_nodes(path: Path) -> yaml.Node | None:
    """The document with its text as typed: `no` and 20:40 stay text, and repeated keys show."""
    try:
        return yaml.compose(path.read_bytes(), yaml.BaseLoader)
    except OSError as error:
        raise FileError(f"{path}: {error.strerror}") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise FileError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
