from contextlib import chdir

import pytest

from tests.released import inputs


@pytest.fixture(scope="package")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with chdir(folder):
        inputs.write_training_data()
        inputs.write_face()
    return folder


@pytest.fixture(autouse=True)
def _in_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)
