"""Teaching on a local page."""

import logging
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeGuard

from pointwright.api.teach import Scans, teach
from pointwright.cloud import PointCloud
from pointwright.errors import UsageError
from pointwright.extras import require_extra
from pointwright.io.formats import Columns, StrPath
from pointwright.io.options import ReadOptions
from pointwright.learn.task import Model
from pointwright.options import check_range
from pointwright.report.options import DEFAULT_POINTS, ViewOptions
from pointwright.report.teach_view import TeachOutputs, TeachView
from pointwright.runtime.guards import guard_kernels
from pointwright.runtime.signals import handle_stop_signals
from pointwright.segment.marks import SUFFIX

log = logging.getLogger("pointwright")

_MAX_PORT = 65535
_WAIT_SECONDS = 0.2  # On Windows, Ctrl-C does not interrupt a wait.


@dataclass(frozen=True)
class TeachResult:
    """What was on disk when the page's server ended.

    Attributes:
        marks: the marks file, or None if nothing has been stored.
        marked_points: the number of marked points of each class.
        model: the model, or None if none was saved in this run.
        scans: the labelled scans that were saved with it.
        is_saved: whether these have learnt from all the marks.
    """

    marks: Path | None
    marked_points: dict[str, int]
    model: Path | None
    scans: list[Path]
    is_saved: bool


@guard_kernels
def serve_teaching(
    scans: Scans,
    out: StrPath,
    model: StrPath | Model | None = None,
    *,
    labelled: StrPath | None = None,
    port: int = 0,
    browser: bool = True,
    points: int = DEFAULT_POINTS,
    seconds: float | None = None,
    stop: threading.Event | None = None,
    on_ready: Callable[[str], object] | None = None,
    label_field: str | None = None,
    columns: Columns = None,
    units: str | None = None,
    up: str | None = None,
    crs: str | None = None,
    relabel_all: bool = False,
    device: str = "auto",
    overwrite: bool = False,
) -> TeachResult:
    """Serve a page on loopback, on which a user marks the scans and saves a model, until Ctrl-C.

    Each mark is stored at once beside `out`, in a file with the suffix `.marks`. If that file
    exists, the work goes on from it.

    Args:
        scans, model, label_field, columns, units, up, crs, relabel_all, device: as for `teach`.
        out: the model that the page's Save button writes.
        labelled: a file or a folder for the labelled scans. The default for `mine.safetensors` is
            the folder `mine-labelled`.
        port: the port to listen on. The default is any free one.
        browser: open the page in the default browser.
        points: the page shows at most this many points of a scan. Saving labels them all.
        seconds: stop after this long, but not before the network has run over the scans.
        stop: an event by which another thread can stop the server.
        on_ready: is called with the page's secret address, once the page can be opened.
        overwrite: replace outputs that were not saved from these marks. The marks always stay.
    """
    check_range("port", port, 0, _MAX_PORT)
    options = ViewOptions(colour=None, hide=(), truth_field=None, look_from=None, points=points)
    if seconds is not None and not seconds >= 0:
        raise UsageError(f"`seconds=` must be 0 or more, not {seconds}")
    out = Path(out)
    if out.is_dir() or out.suffix.lower() == SUFFIX:
        raise UsageError(f"`out=` must name a model file, such as mine.safetensors, not {out}")
    require_extra("teach")
    from pointwright.report.teach_server import serve_page

    marks = out.with_suffix(SUFFIX)
    reading = ReadOptions(columns=columns, units=units, up=up, crs=crs)
    given: list[PointCloud | StrPath] = (
        list(scans) if isinstance(scans, Sequence) and not isinstance(scans, str) else [scans]
    )
    if labelled is None:
        labelled = out.with_name(f"{out.stem}-labelled")
        given = _list_other_scans(given, reading, [out, marks, *labelled.rglob("*")])
    for folder in filter(_is_folder, given):
        if Path(labelled).resolve().is_relative_to(Path(folder).resolve()):
            raise UsageError(f"`labelled=` must lie outside {folder}, or results would mix with it")
    session = teach(
        given,
        model,
        marks=marks,
        label_field=label_field,
        columns=columns,
        units=units,
        up=up,
        crs=crs,
        relabel_all=relabel_all,
        device=device,
    )
    session.check_outputs(out, labelled=labelled, overwrite=overwrite)
    view = TeachView(session, TeachOutputs(out, Path(labelled), overwrite), reading, options)
    view.get_display(0)  # Now, because the network would slow it down.

    stop = stop or threading.Event()
    deadline = time.monotonic() + (math.inf if seconds is None else seconds)
    with serve_page(view, port) as addresses, _end_on_signals():
        log.info("Open %s in a browser on this computer. Ctrl-C ends it.", addresses.page)
        if browser:
            _open_browser(addresses.launch)
        if on_ready is not None:
            on_ready(addresses.page)
        session.prepare()
        view.is_prepared = True
        while time.monotonic() < deadline and not stop.wait(_WAIT_SECONDS):
            pass
    return TeachResult(
        marks=marks if marks.exists() else None,
        marked_points=session.count_marks(),
        model=None if view.saved is None else view.saved.model,
        scans=[] if view.saved is None else view.saved.scans,
        is_saved=view.is_saved,
    )


def _is_folder(scan: PointCloud | StrPath) -> TypeGuard[StrPath]:
    return isinstance(scan, str | os.PathLike) and os.path.isdir(scan)


def _list_other_scans(
    given: list[PointCloud | StrPath], reading: ReadOptions, results: list[Path]
) -> list[PointCloud | StrPath]:
    """Return the scans, leaving out the `results` of earlier runs that lie in a given folder."""
    found: list[PointCloud | StrPath] = []
    for scan in given:
        if _is_folder(scan) and results[0].resolve().is_relative_to(Path(scan).resolve()):
            found += reading.find_scans(scan, companions=results)
        else:
            found.append(scan)
    return found


@contextmanager
def _end_on_signals() -> Iterator[None]:
    """Let Ctrl-C or SIGTERM end the block quietly."""
    received = []

    def interrupt(number: int, _frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    try:
        with handle_stop_signals(interrupt):
            yield
    except BaseException:  # Compiled code wraps the interrupt in errors of its own.
        if not received:
            raise


def _open_browser(address: str) -> None:
    """Open the default browser without waiting for it, if there is a screen to show it on."""
    import webbrowser

    # Without a screen, `webbrowser` would start a text browser in the user's terminal.
    has_screen = sys.platform != "linux" or any(
        map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))
    )
    if has_screen:
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
