"""The lines with which scoring and training say what they passed over or assumed."""

from collections.abc import Mapping, Sized

from pointwright.cli.output import format_count

_REASONS = {
    "withheld_or_noise": "withheld or noise",
    "overlap": "of the overlap class",
    "no_position": "without a position",
    "other_ids": "with an id of no class",
    "far_away": "far from the rest",
}


def print_remarks(title: str, unused_points: Mapping[str, int], metres_assumed: Sized) -> None:
    """Print how many points were left out for each reason, and whether metres were assumed."""
    parts = [
        f"{format_count(count, 'point')} {_REASONS[reason]}"
        for reason, count in unused_points.items()
        if count
    ]
    if parts:
        print(f"{title}: {', '.join(parts)}")
    if len(metres_assumed):
        print(f"Metres assumed for {format_count(len(metres_assumed), 'scan')} without a CRS")
