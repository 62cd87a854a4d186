"""Speed, memory and accuracy, beside Open3D-ML's RandLA-Net. Run `python -m benchmarks --help`."""

import os

STARTING_ENVIRONMENT = dict(os.environ)
"""For the peer, which must not inherit the thread settings that pointwright makes for itself."""
