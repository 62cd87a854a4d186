"""The server of `teach`, without a browser."""

import json
import signal
import threading
import webbrowser
from concurrent.futures import Future
from urllib.parse import urlsplit

import numpy as np
import pytest

import pointwright as pw
from pointwright import extras
from pointwright.segment.marks import read_marks
from tests.report.teaching import carport, serve

NO_CLASS = 255


@pytest.fixture
def scan(tmp_path):
    pw.write(carport(), tmp_path / "carport.laz")
    return tmp_path / "carport.laz"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "mine.safetensors"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with serve(carport(), tmp_path_factory.mktemp("teach") / "mine.safetensors") as client:
        client.edit("add", name="ground")
        yield client


@pytest.fixture
def client(shared):
    """A server that the test must leave as it was."""
    before = shared.ask("state")["revision"]
    yield shared
    assert shared.ask("state")["revision"] == before


def count_marks(state):
    return {one["name"]: one["marks"] for one in state["classes"]}


def test_a_stroke_is_on_disk_once_answered_even_while_the_network_runs(scan, out, monkeypatch):
    may_finish = threading.Event()
    monkeypatch.setattr(pw.TeachSession, "prepare", lambda _: may_finish.wait(60))
    with serve(scan, out) as client:
        client.edit("add", name="roof")
        state = client.edit("mark", [3, 5], name="roof")
        assert len(read_marks(out.with_suffix(".marks")).scans[0].rows) == 2
        assert np.flatnonzero(state["bytes"] != NO_CLASS).tolist() == [3, 5]
        assert (state["isPrepared"], client.request("labels")[0]) == (False, 409)
        may_finish.set()


def test_the_same_call_goes_on_from_its_marks_and_replaces_only_its_own_files(scan, out):
    folder = scan.parent  # The results lie inside it, and must not be taken for more scans.
    with serve(folder, out, points=1000) as client:
        for point, name in enumerate(["a", "b", "c"]):
            client.edit("add", name=name)
            client.edit("mark", [400 * point], name=name)
        client.edit("rename", name="a", to="roof")
        client.edit("remove", name="b")
        client.wait_until_prepared()
        shown, saved = client.ask("labels"), client.edit("save")
        before = client.ask("state")
    labelled = folder / "mine-labelled" / scan.name
    assert (saved["model"], saved["scans"]) == (str(out), [str(labelled)])
    assert (client.result.model, client.result.is_saved) == (out, True)
    assert (len(shown["bytes"]), *shown["bytes"][[0, 800]]) == (2 * 1000, 0, 1)
    assert set(pw.read(labelled).labels) == set(shown["ids"])
    assert len(pw.read(labelled)) == len(carport())

    with serve(folder, out, points=1000) as client:
        after = client.ask("state")
        assert count_marks(after) == {"roof": 1, "c": 1}
        assert np.array_equal(after["bytes"], before["bytes"])
        assert count_marks(client.edit("undo")) == {"roof": 1, "b": 1, "c": 1}
        client.wait_until_prepared()
        out.write_text("another program's", "utf-8")
        status, text = client.request("save", b"")
    assert (status, b"--overwrite" in text) == (409, True)
    with pytest.raises(pw.FileError, match="exists"):
        pw.serve_teaching(folder, out, browser=False, seconds=0)
    assert out.read_text("utf-8") == "another program's"


def test_a_stroke_that_cannot_be_stored_is_refused_and_not_shown(scan, out):
    with serve(scan, out) as client:
        client.edit("add", name="roof")
        marks = out.with_suffix(".marks")
        marks.rename(out.with_name("aside"))
        marks.mkdir()
        status, text = client.request("mark", bytes(4), name="roof")
        assert (status, b"mine.marks" in text) == (409, True)
        assert count_marks(client.ask("state")) == {"roof": 0}


def test_each_scan_has_its_own_page_and_marks(out):
    second = carport(1)
    second.name = "/private/<b>east\udcff.laz"
    with serve([carport(), second], out) as client:
        client.edit("add", name="roof")
        client.edit("mark", [7], name="roof", scan=1)
        marked = [(client.ask("state", scan=n)["bytes"] != NO_CLASS).sum() for n in (0, 1)]
        page = client.request("", scan=1)[1]
    assert marked == [0, 1]
    assert b"&lt;b&gt;east?.laz" in page
    assert b"<b>east" not in page
    assert b"/private" not in page


def test_only_the_secret_address_on_loopback_is_answered(client):
    secret = client.parts.path
    assert client.parts.hostname == "127.0.0.1"
    for path in ("/", "/state", f"{secret[:-2]}/state", "/%C3%A9/state", f"/{secret}state"):
        status, text, _ = client.send(path)
        assert (status, secret.encode() in text) == (403, False)
    for name in ("mine.marks", "teach.js", "../mine.marks", "%2e%2e/mine.marks"):
        assert client.send(secret + name)[0] == 404
    status, _, headers = client.send(secret)
    assert (status, headers["cache-control"]) == (200, "no-store")
    assert "frame-ancestors 'none'" in headers["content-security-policy"]
    assert client.send(secret[:-1])[2]["location"] == secret


@pytest.mark.parametrize(
    "headers",
    [{"Host": "site.test"}, {"Origin": "http://site.test"}, {"Origin": "null"}],
    ids=str,
)
def test_another_sites_page_can_neither_read_nor_change(client, headers):
    assert client.request("state", headers=headers)[0] == 403
    assert client.request("undo", b"", headers)[0] == 403


@pytest.mark.parametrize(
    ("action", "body", "query", "status"),
    [
        ("undo", None, {}, 404),  # A link must not change anything.
        ("undo", b"", {"scan": 1}, 400),
        ("state", None, {"scan": -1}, 400),
        ("mark", bytes(3), {"name": "ground"}, 400),
        ("mark", b"\xff" * 4, {"name": "ground"}, 400),
        ("mark", bytes(4), {"name": "removed in another tab"}, 400),
        ("mark", bytes(4_000_004), {"name": "ground"}, 413),
        ("add", b"", {"name": "ground"}, 400),
        ("add", b"", {"name": ""}, 400),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_wrong_request_changes_nothing(client, action, body, query, status):
    assert client.request(action, body, **query)[0] == status


def test_the_address_on_the_browsers_command_line_works_once(out, monkeypatch):
    opened = Future()
    monkeypatch.setenv("BROWSER", "any")
    monkeypatch.setattr(webbrowser, "open", opened.set_result)
    with serve(carport(), out, browser=True) as client:
        path = urlsplit(opened.result(60)).path
        assert client.parts.path.strip("/") not in path
        assert client.send(path)[2]["location"] == client.parts.path
        assert client.send(path)[0] == 403


def test_ctrl_c_ends_the_command_with_one_line_about_the_marks(run, scan, out, monkeypatch):
    pytest.importorskip("uvicorn")
    monkeypatch.setattr(pw.TeachSession, "prepare", lambda _: signal.raise_signal(signal.SIGINT))
    marks, command = out.with_suffix(".marks"), ("teach", scan, "--out", out, "--no-browser")
    pw.teach(scan, marks=marks).mark(0, "roof")
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell may ignore it.
    code, stdout, stderr = run(*command, "--seconds", 0)
    signal.signal(signal.SIGINT, earlier)
    assert (code, stdout.count("\n"), str(marks) in stdout) == (0, 1, True)
    assert "http://127.0.0.1:" in stderr
    monkeypatch.setattr(pw.TeachSession, "prepare", lambda _: None)
    result = json.loads(run(*command, "--seconds", 0, "--json").stdout)
    assert (result["marked_points"], result["model"]) == ({"roof": 1}, None)


def test_what_cannot_be_served_is_one_line(run, client, scan, out, monkeypatch):
    def refuse(*options, source=scan):
        code, _, stderr = run("teach", source, "--out", out, "--seconds", 0, *options)
        assert (code > 0, stderr.count("\n")) == (True, 1), stderr
        return stderr

    assert "another --port" in refuse("--port", client.parts.port)
    assert "--labelled" in refuse("--labelled", scan.parent / "results", source=scan.parent)
    assert "input" in refuse("--labelled", scan, "--overwrite")
    monkeypatch.setattr(extras, "is_installed", lambda extra: extra != "teach")
    assert "pip install" in refuse()
