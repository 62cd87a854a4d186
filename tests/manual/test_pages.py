import ast
import inspect
import re
import subprocess
import sys

import pytest
import typer

import pointwright as pw
from pointwright.cli.app import app
from pointwright.extras import EXTRAS
from tests.manual.pages import GUIDES, PAGES, ROOT, anchors, blocks, prose

COMMAND = typer.main.get_command(app)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def text_of(name):
    return (ROOT / name).read_text("utf-8")


def commands(command=COMMAND, name=()):
    """Each command that does work, by the words that name it."""
    if not hasattr(command, "commands"):
        yield " ".join(name), command
    for word, below in getattr(command, "commands", {}).items():
        yield from commands(below, (*name, word))


@each_page
def test_links_lead_to_a_file_and_a_heading(page):
    for link in re.findall(r"\]\((?!https:)(.+?)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.is_file(), link
        assert not anchor or anchor in anchors(target), link


@each_page
def test_every_command_line_parses_even_if_it_is_not_run(page):
    for words in (words for block in blocks(page) for words in block.lines):
        if "pointwright" in words:
            command, arguments = COMMAND, words[words.index("pointwright") + 1 :]
            while hasattr(command, "commands"):
                command = command.commands[arguments.pop(0)]
            assert command.make_context("pointwright", arguments).args == []


@each_page
def test_every_call_fits_its_function_even_if_it_is_not_run(page):
    trees = [ast.parse(block.code) for block in blocks(page) if block.language == "python"]
    for node in (node for tree in trees for node in ast.walk(tree)):
        match node:
            case ast.Call(func=ast.Attribute(value=ast.Name(id="pw"), attr=name)):
                keywords = {keyword.arg: None for keyword in node.keywords}
                inspect.signature(getattr(pw, name)).bind(*node.args, **keywords)


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_options_in_the_text_exist(page):
    sources = "".join(path.read_text("utf-8") for path in (ROOT / "benchmarks").glob("*.py"))
    known = {"--help", "--standalone", "--nnodes", "--rdzv-endpoint"}  # The rest are torchrun's.
    known |= set(re.findall(r'"(--[\w-]+)"', sources))
    for _, command in commands():
        known.update(*([*option.opts, *option.secondary_opts] for option in command.params))
    assert set(re.findall(r"`(--[a-z][\w-]*)", prose(page))) <= known


def test_the_api_page_names_every_public_name_and_command():
    text = text_of("docs/python.md")
    assert set(re.findall(r"\bpw\.(\w+)", text)) == set(pw.__all__)
    assert [name for name, _ in commands() if f"| `{name}` |" not in text] == []


def test_the_install_page_lists_every_extra():
    assert set(re.findall(r"^\| `(\w+)` \|", text_of("docs/installing.md"), re.M)) == set(EXTRAS)


def test_the_readme_leads_to_every_page():
    assert [page.name for page in PAGES[1:] if page.name not in text_of("README.md")] == []


def test_the_changelog_opens_with_this_release():
    assert re.search(r"^## (.+)", text_of("CHANGELOG.md"), re.M)[1] == pw.__version__


def test_the_readmes_example_passes_mypy_and_a_wrong_call_does_not(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    code = "".join(block.code for block in blocks(ROOT / "README.md") if block.language == "python")
    example = tmp_path / "example.py"
    example.write_text(code + 'pw.load_model("objects").segment(scan)\n', "utf-8")
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", example], capture_output=True, encoding="utf-8"
    )
    (error,) = [line for line in checked.stdout.splitlines() if "error:" in line]
    assert '"CompleteModel" has no attribute "segment"' in error
