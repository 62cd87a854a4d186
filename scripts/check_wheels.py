"""Check that `pip install ".[all]"` needs no compiler on any supported system: `make wheels`.

It only resolves, which downloads no wheel. `all` holds every other extra, so it stands for them.
"""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

SYSTEMS = {
    "Linux x64": "x86_64-manylinux_2_28",
    "Linux on Arm": "aarch64-manylinux_2_28",
    "macOS 14 on Arm": "aarch64-apple-darwin",
    "Windows x64": "x86_64-pc-windows-msvc",
}
PYTHONS = ("3.11", "3.12", "3.13", "3.14")
PROJECT = Path(__file__).parents[1] / "pyproject.toml"
PACKAGES_WITH_MARKERS = re.findall(r'"([\w-]+)>=[\d.,<]+; ', PROJECT.read_text("utf-8"))


def resolve(system: str, python: str) -> subprocess.CompletedProcess[str]:
    """Have uv resolve all extras from wheels alone, for this system and version of Python."""
    command = ["uv", "pip", "compile", str(PROJECT), "--extra", "all", "--only-binary", ":all:"]
    command += ["--python-platform", SYSTEMS[system], "--python-version", python]
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"}
    return subprocess.run(command, env=environment, capture_output=True, encoding="utf-8")


def main() -> int:
    cases = list(product(SYSTEMS, PYTHONS))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda case: resolve(*case), cases))
    for (system, python), result in zip(cases, results, strict=True):
        left_out = [name for name in PACKAGES_WITH_MARKERS if f"\n{name}==" not in result.stdout]
        outcome = f"resolves, without {', '.join(left_out)}" if left_out else "resolves"
        print(f"{system}, Python {python}: {result.stderr if result.returncode else outcome}")
    return int(any(result.returncode for result in results))


if __name__ == "__main__":
    sys.exit(main())
