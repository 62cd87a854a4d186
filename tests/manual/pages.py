"""The manual's pages, and the blocks of code in them."""

import re
import shlex
import textwrap
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
GUIDES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES = [*GUIDES, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"]

_BLOCK = re.compile(
    r"^(?: *<!-- not run: (?P<reason>.+) -->\n+)?"
    r' *```(?P<language>\w*)(?: title="(?P<title>.+)")?\n(?P<code>[\s\S]*?)^ *```$',
    re.MULTILINE,
)


class Block(NamedTuple):
    language: str
    code: str
    title: str | None
    """The name of the file that the reader is to save it as."""
    reason: str | None
    """Why it cannot run in the tests."""

    @property
    def lines(self):
        """The words of each line of a shell block."""
        lines = self.code.replace("\\\n", " ").splitlines() if self.language == "sh" else []
        return [words for line in lines if (words := shlex.split(line, comments=True))]


def blocks(page):
    return [
        Block(found["language"], textwrap.dedent(found["code"]), found["title"], found["reason"])
        for found in _BLOCK.finditer(page.read_text("utf-8"))
    ]


def prose(page):
    return _BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    """The names by which GitHub links to the page's headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
