"""Matplotlib figures as PNG files. Whatever they are given stays text."""

import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from pointwright.io.atomic import replacing

_QUICKLY = {"compress_type": zlib.Z_RLE}


@contextmanager
def drawing(
    path: Path, inches: tuple[float, float], dpi: int, laid_out: bool = True
) -> Iterator[Figure]:
    """A figure that is written to `path` if the block succeeds. It needs no display."""
    # Names may hold dollar signs.
    with rc_context({"text.parse_math": False, "text.usetex": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # It shows as a box.
        figure = Figure(figsize=inches, dpi=dpi, layout="constrained" if laid_out else None)
        yield figure
        with replacing(path) as temporary:
            figure.savefig(temporary, format="png", dpi=dpi, pil_kwargs=_QUICKLY)


def fitted(name: str, letters: int) -> str:
    """A user's name on one line of at most this length, without what a font must refuse."""
    text = " ".join(name.encode(errors="replace").decode().split())
    return text if len(text) <= letters else f"{text[: letters // 2]}…{text[1 - letters // 2 :]}"
