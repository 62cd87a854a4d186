"""Refusing options that would have no effect."""

from pointwright.errors import UsageError


def refuse_unused(reason: str, **options: object) -> None:
    """Raise `UsageError` for the first of the options that is not None, with the reason."""
    for name, value in options.items():
        if value is not None:
            raise UsageError(f"--{name.replace('_', '-')} {reason}")


def refuse_recording_options(topic: object, poses: object, frame: object) -> None:
    """Raise `UsageError` if one of these is given. It is for jobs that have no recording."""
    refuse_unused(
        "is for recordings, and no input is one; to place a folder of scans by their poses, "
        "run `pointwright prepare` on it first",
        topic=topic,
        poses=poses,
        frame=frame,
    )
