"""`segment --model aerial` beside the classical ground filters, on real and simulated sites."""

import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import pointwright as pw
from benchmarks.bench import Bench
from benchmarks.process import Cost, measure_command, measure_program, measure_python
from benchmarks.sites import (
    ASPRS_IDS,
    Site,
    SiteScores,
    average_sites,
    clear_classes,
    draw_sites,
    read_cleared,
    read_sites,
    score_site,
)
from benchmarks.table import Row
from shipped.aerial.flight import COLUMNS
from shipped.aerial.simulation import simulate_site

GroundFilter = Callable[[Path, Path], Cost]
"""Labels a scan into another file, in a process of its own."""

_CASES = ("roof60", "bench", "low10")
_UNSEEN_SEEDS = range(1_000_000, 1_000_040)  # No model is trained on these.
_CLOTH_SCRIPT = Path(__file__).parents[1] / "cloth_filter.py"


def run(bench: Bench) -> Iterator[Row]:
    yield from compare_on_sites(bench)
    model = pw.load_model("aerial")
    for name in _CASES:
        scan = pw.read(bench.data / "cases" / "airborne" / f"{name}.laz")
        yield score_case(model, name, scan)
    yield score_case(model, "a roof of 150 m", make_hall(150))
    yield from score_simulated(model)


def compare_on_sites(bench: Bench) -> Iterator[Row]:
    sites = read_sites(bench.data / "sites", "test")
    for site in sites:
        pw.write(read_cleared(site), bench.scratch / site.path.name)
    run_pointwright(bench.scratch / sites[0].path.name, bench.scratch / "warm.laz")  # It compiles.
    scores, seconds = label_sites(run_pointwright, sites, bench.scratch)
    bench.sheet.parent.mkdir(parents=True, exist_ok=True)
    draw_sites(scores, bench.sheet)
    ours, what = average_sites(scores), f"{len(sites)} sites, a process each"
    for measure, value in ours.items():
        yield Row(measure, "%", value)
    yield Row(what, "s", seconds, note=f"The terrains are drawn in {bench.sheet}")

    for name, peer in find_peers().items():
        peer_scores, peer_seconds = label_sites(peer, sites, bench.scratch)
        for measure, value in average_sites(peer_scores).items():
            if "IoU" not in measure:
                yield Row(measure, "%", ours[measure], value, name)
        yield Row(what, "s", seconds, peer_seconds, name)


def find_peers() -> dict[str, GroundFilter]:
    """Return the peers that are installed, and say how to install the others."""
    peers: dict[str, GroundFilter] = {}
    if shutil.which("pdal"):
        peers["PDAL's ELM and SMRF"] = run_smrf
    else:
        print("PDAL is not on the path: conda install -c conda-forge pdal", file=sys.stderr)
    if find_spec("CSF"):
        peers["CSF"] = lambda scan, out: measure_python(_CLOTH_SCRIPT, scan, out)
    else:
        print("CSF is not installed: pip install cloth-simulation-filter", file=sys.stderr)
    return peers


def run_pointwright(scan: Path, out: Path) -> Cost:
    return measure_command("segment", scan, "--model", "aerial", "--out", out)


def run_smrf(scan: Path, out: Path) -> Cost:
    without_noise = "--filters.smrf.ignore=Classification[7:7]"
    return measure_program("pdal", "translate", scan, out, "elm", "smrf", without_noise)


def label_sites(
    label: GroundFilter, sites: Sequence[Site], folder: Path
) -> tuple[list[SiteScores], float]:
    """Return the scores on the sites' cleared copies in `folder`, and the seconds for them all."""
    scores, seconds, out = [], 0.0, folder / "labelled.laz"
    for site in sites:
        seconds += label(folder / site.path.name, out).seconds
        scores.append(score_site(site, pw.read(out).fields["classification"]))
        out.unlink()
    return scores, seconds


def score_case(model: pw.SegmentModel, name: str, scan: pw.PointCloud) -> Row:
    """Return the share of a scan's points that get their own class, once that is cleared."""
    truth = scan.fields["classification"].copy()
    is_right = model.segment(clear_classes(scan)).labels == truth
    shares = [f"class {own}: {is_right[truth == own].mean():.1%}" for own in np.unique(truth)]
    return Row(f"{name}: points right", "%", 100 * float(is_right.mean()), note=", ".join(shares))


def make_hall(side: float) -> pw.PointCloud:
    """Return a flat roof 10 m above a field twice as wide, with no points on its walls."""
    rng = np.random.default_rng(0)
    xy = rng.uniform(-side, side, (int(4 * (2 * side) ** 2), 2))
    is_roof = np.abs(xy).max(axis=1) < side / 2
    heights = np.where(is_roof, 110, 100) + rng.normal(0, 0.03, len(xy))
    ids = np.where(is_roof, ASPRS_IDS["building"], ASPRS_IDS["ground"]).astype(np.uint8)
    return pw.PointCloud(np.column_stack([xy, heights]), {"classification": ids})


def score_simulated(model: pw.SegmentModel) -> Iterator[Row]:
    """Yield the IoU of the classes that the real sites lack, over all points of unseen sites."""
    truths, labels = [], []
    for seed in _UNSEEN_SEEDS:
        table = simulate_site(seed)
        fields = dict(zip(COLUMNS[3:], table[:, 3:].T, strict=True))
        truths.append(fields.pop("label").astype(np.uint8))
        scan = pw.PointCloud(table[:, :3], fields)
        labels.append(model.segment(scan, units="m", up="z").labels.astype(np.uint8))
    for name in ("wire", "bridge"):
        is_true, is_found = (np.isin(np.concatenate(x), ASPRS_IDS[name]) for x in (truths, labels))
        iou = 100 * float((is_true & is_found).sum() / (is_true | is_found).sum())
        note = f"{is_true.sum():,} points in {len(_UNSEEN_SEEDS)} sites"
        yield Row(f"simulated: IoU of {name}", "%", iou, note=note)
