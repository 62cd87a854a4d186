"""One call of each command that takes --json, and the keys of what it prints."""

from tests.released.inputs import FILES

_SEGMENT, _COMPLETE = (str(FILES / f"{task}-1.safetensors") for task in ("segment", "complete"))
_BRIEF = ["--minutes", "0.001"]
_SHEET = ["--support", "face/support.yaml"]
_BOX = "pairs/partial/a.npy"

COMMANDS = {
    "info scan": ["info", "face/face.laz"],
    "info model": ["info", _SEGMENT],
    "info completion model": ["info", _COMPLETE],
    "info recording": ["info", "face/run.mcap"],
    "convert": ["convert", "yard.npy", "converted.ply"],
    "segment": ["segment", "yard.npy", "--model", _SEGMENT, "--out", "labelled.ply"],
    "complete": ["complete", _BOX, "--model", _COMPLETE, "--out", "whole.ply"],
    "measure": [
        *("measure", "face/face.laz", *_SHEET, "--out", "survey"),
        *("--since", str(FILES / "supports.csv")),
    ],
    "prepare": ["prepare", "face/run.mcap", "--out", "sweeps"],
    "train segment": [
        *("train", "segment", "yard.npy", "--init", _SEGMENT, *_BRIEF),
        *("--test", "other.npy", "--out", "a.safetensors"),
    ],
    "train complete": [
        *("train", "complete", "pairs", "--init", _COMPLETE, *_BRIEF),
        *("--batch", "1", "--out", "b.safetensors"),
    ],
    "evaluate segment": ["evaluate", "segment", "yard.npy", "--model", _SEGMENT],
    "evaluate complete": ["evaluate", "complete", "pairs", "--model", _COMPLETE],
    "simulate face": ["simulate", "face", "--supports", "3", "--points", "2000", "--out", "new"],
    "prune": [
        *("prune", _SEGMENT, "--data", "yard.npy", *_BRIEF),
        *("--keep", "0.9", "--out", "c.safetensors"),
    ],
    "export": ["export", _SEGMENT, "--data", "yard.npy", "--out", "c.onnx"],
    "live": ["live", "--model", _SEGMENT, "--topic", "/silent", "--seconds", "0.1"],
    "view": ["view", "yard.npy", "--out", "yard.html"],
    "doctor": ["doctor"],
}


def key_paths(value, prefix=""):
    """Return the dotted path of every key in a JSON value. The items of a list share `[]`."""
    if isinstance(value, list):
        return {path for item in value for path in key_paths(item, f"{prefix}[]")}
    # Which layers lose channels depends on rounding, and so on the processor.
    if not isinstance(value, dict) or prefix == ".channels":
        return set()
    paths = {f"{prefix}.{key}": item for key, item in value.items()}
    return set(paths).union(*(key_paths(item, path) for path, item in paths.items()))
