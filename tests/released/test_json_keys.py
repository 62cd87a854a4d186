"""Scripts read --json, so no key that a release printed may go."""

import json

import pytest

from tests.released.commands import COMMANDS, key_paths
from tests.released.inputs import FILES

RELEASED = json.loads((FILES / "json_keys.json").read_text("utf-8"))


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_prints_every_key_that_it_did(run, name):
    code, stdout, stderr = run(*COMMANDS[name], "--json")
    assert code in (0, 3), stderr
    assert RELEASED[name]
    assert set(RELEASED[name].split()) - key_paths(json.loads(stdout)) == set()
