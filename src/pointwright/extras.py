"""Parts that a plain install leaves out."""

from importlib.util import find_spec

from pointwright.errors import PointwrightError

# Each extra is named after the module that it brings.
PURPOSES = {
    "torch": "training and running networks",
    "laszip": "LAZ from LASzip 1 or with multichannel waveforms",
}


def is_installed(extra: str) -> bool:
    return find_spec(extra) is not None


def install_command(extra: str) -> str:
    return f'pip install ".[{extra}]"'


def require(extra: str) -> None:
    """Stop with the install command unless the extra is installed."""
    if not is_installed(extra):
        raise PointwrightError(
            f"{PURPOSES[extra]} needs {extra}; "
            f"in your clone of pointwright, run: {install_command(extra)}"
        )
