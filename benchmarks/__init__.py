"""Speed, memory and accuracy, beside peers and floors. Run `python -m benchmarks --help`."""

import os
import sys

# An install has bytecode. Without it, a process would be timed compiling its libraries.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

STARTING_ENVIRONMENT = dict(os.environ)
"""For peers and floors, which must not inherit the settings that pointwright makes for itself."""
