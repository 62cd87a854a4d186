from typing import TYPE_CHECKING

from pointwright.cli.output import print_table

if TYPE_CHECKING:
    from pointwright.api.comparison import Comparison


def print_comparison(compared: "Comparison", before: str = "Before", after: str = "After") -> None:
    """Size, speed and score side by side, under these headings."""
    old, new = compared.before, compared.after
    rows = [
        ("", before, after, "Change"),
        _row("File, MB", old.file_bytes / 1e6, new.file_bytes / 1e6, ".2f"),
        _row("Parameters", old.parameters, new.parameters, ","),
        _row("Network, ms", old.network_ms, new.network_ms, ".1f"),
    ]
    if old.score is not None and new.score is not None:
        *cells, share = _row(compared.score_name, old.score, new.score, ".2f")
        # mIoU is a percentage already, so it changes by points.
        change = f"{new.score - old.score:+.2f}" if compared.score_name == "mIoU" else share
        rows.append((cells[0], cells[1], cells[2], change))
    print_table(rows)


def _row(name: str, old: float, new: float, style: str) -> tuple[str, str, str, str]:
    return name, format(old, style), format(new, style), f"{new / old - 1:+.1%}" if old else "-"
