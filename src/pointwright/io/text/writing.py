"""From a cloud to text, with all the digits that its values need to come back the same."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.io import colour
from pointwright.io.atomic import replacing
from pointwright.io.columns import (
    AXES,
    as_table,
    numeric_columns,
    report_left_out,
    signed_only,
    single_words,
)
from pointwright.io.scan import Scan

# A spreadsheet would run a cell that starts so.
_FORMULA = r"^([=+\-@\t\r])"
_NOT_IN_A_WORD = r'[\s,;|"]|^(?=[-+=@(\[.\d])'
_LAS_DECIMALS = 6


def write(scan: Scan, path: Path) -> None:
    import polars as pl  # It is slow to load.

    suffix = path.suffix.lower()
    # Plain PTS has no place for labels; CloudCompare's form of it, with a header, has.
    labelled = scan.outline.is_labelled or scan.outline.predicted
    plain = suffix == ".pts" and len(scan) > 0 and not labelled
    report_left_out("text", ["the CRS"] * bool(scan.outline.crs))
    make = _plain_pts if plain else partial(_table, is_csv=suffix == ".csv")
    with replacing(path) as temporary, temporary.open("wb") as stream:
        for number, table in enumerate(scan.tables(make)):
            names = table.dtype.names or ()
            if number == 0:
                header = [] if plain else _header(names, suffix, len(scan))
                lines = [*header, *[str(len(scan))] * (suffix == ".pts")]
                stream.write("".join(f"{line}\n" for line in lines).encode())
                stream.flush()
            frame = pl.DataFrame(
                [pl.Series(str(i), table[name].copy()) for i, name in enumerate(names)]
            )
            frame = frame.with_columns(pl.col(pl.String).str.replace(_FORMULA, "'$1"))
            frame.write_csv(
                stream, include_header=False, separator="," if suffix == ".csv" else " "
            )


def _header(names: tuple[str, ...], suffix: str, count: int) -> list[str]:
    if suffix == ".csv":
        texts = [re.sub(r"[\r\n]", " ", re.sub(_FORMULA, r"'\1", name)) for name in names]
        quoted = ['"' + t.replace('"', '""') + '"' if re.search('[",]', t) else t for t in texts]
        return [",".join(quoted)]
    if names == AXES and count:
        return []
    # NumPy skips the one form, and CloudCompare takes names from the other.
    return [("//" if suffix in (".asc", ".pts") else "# ") + " ".join(names)]


def _table(cloud: PointCloud, is_csv: bool) -> np.ndarray:
    fields = colour.with_channels(cloud).fields
    texts = {n: v for n, v in fields.items() if is_csv and v.dtype.kind == "U" and v.ndim == 1}
    numbers = numeric_columns({n: v for n, v in fields.items() if n not in texts}, "this text")
    # A float's shortest digits would read back as another double.
    columns = {
        name: values.astype(np.float64) if values.dtype.kind == "f" else values
        for name, values in signed_only(numbers, "text").items()
    }
    named = columns | texts if is_csv else single_words(columns, "this text", _NOT_IN_A_WORD)
    return as_table(_coordinates(cloud), named)


def _plain_pts(cloud: PointCloud) -> np.ndarray:
    cloud = colour.in_8_bits(cloud)
    names = [*filter(None, [cloud.intensity_name]), *(colour.RGB if colour.bits(cloud) else ())]
    report_left_out("PTS", [name for name in cloud.fields if name not in names])
    kept = cloud.with_arrays(cloud.xyz, {name: cloud.fields[name] for name in names})
    return _table(kept, is_csv=False)


def _coordinates(cloud: PointCloud) -> np.ndarray:
    """Scaling LAS's integers leaves noise in the last digit, as in 849345.0500000001."""
    if not cloud.is_las:
        return cloud.xyz
    rounded = cloud.xyz.round(_LAS_DECIMALS)
    return np.where(np.abs(rounded - cloud.xyz) <= 2e-9, rounded, cloud.xyz)
