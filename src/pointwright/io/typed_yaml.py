"""Reading YAML that a person has typed, with syntax errors explained in plain words."""

from pathlib import Path

import yaml

from pointwright.errors import FileError
from pointwright.io.lines import open_text

_UNREADABLE = "\ufffd"
_LAYOUT = "each line must be `name: value`, with a space after the colon and the same indent"
# Words from the parser's message, and what they mean to the person who typed the file.
_CAUSES = {
    "flow sequence": "a list must be closed by ], and have commas between its values",
    "flow mapping": "a { must be closed by }; put text that starts with { in quotes",
    "flow node": "a list must be closed by ], and have a value before each comma",
    "quoted scalar": "a quote is not closed, or has a backslash in it; try 'single quotes'",
    "mapping values": f"{_LAYOUT}; put text that holds a colon in quotes",
    "cannot start any token": "put text that starts with a sign such as @ or % in quotes",
    "alias": "put text that starts with * in quotes",
    "single document": "the file must hold one document; remove the line ---",
}


def read_yaml_nodes(path: Path) -> yaml.Node | None:
    """Return the document's nodes, or None if it is empty.

    Every value stays text, so `no` is not False and 20:40 is not a number. Repeated keys are all
    kept. A tab counts as spaces, and a comment may be in any encoding.

    Raises:
        FileError: if the file cannot be read, or is not valid YAML.
    """
    try:
        with open_text(path) as stream:
            text = stream.read().decode(errors="replace").expandtabs()
        document = yaml.compose(text, yaml.BaseLoader)
    except OSError as error:
        raise FileError(f"{path}: {error.strerror}") from error
    except yaml.MarkedYAMLError as error:
        raise FileError(f"{path} is not valid YAML: {_explain_syntax_error(error)}") from error
    except (yaml.YAMLError, UnicodeError) as error:
        raise FileError(f"{path} is not valid YAML: save it as plain text in UTF-8") from error
    except RecursionError as error:
        raise FileError(f"{path} is not valid YAML: it has too many lists in lists") from error
    for token in yaml.scan(text, yaml.BaseLoader) if _UNREADABLE in text else ():
        if isinstance(token, yaml.ScalarToken) and _UNREADABLE in token.value:
            line = token.start_mark.line + 1 if token.start_mark else 1
            raise FileError(
                f"{path}, line {line}: a letter in {token.value!r} is not "
                "in UTF-8; save the file as UTF-8"
            )
    return document


def _explain_syntax_error(error: yaml.MarkedYAMLError) -> str:
    """Return the line of a syntax error and its likely cause."""
    message = f"{error.context} {error.problem}"
    cause = next((cause for words, cause in _CAUSES.items() if words in message), _LAYOUT)
    # A block starts at the top of the file, but a list, quote or key starts at the fault.
    starts_at_fault = error.context_mark and "block" not in message and "document" not in message
    mark = error.context_mark if starts_at_fault else error.problem_mark
    return f"in line {mark.line + 1}, {cause}" if mark else cause
