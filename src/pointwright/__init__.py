"""Label, complete and measure LiDAR scans.

import pointwright as pw

scan = pw.read("tile.laz")
pw.write(pw.load_model("aerial").segment(scan), "labelled.laz")
"""

import lazy_loader

# Imported now, so that it records which process is the parent of any later fork.
import pointwright.runtime.threads  # noqa: F401

__version__ = "0.5.0"

# The names in `__init__.pyi` load on first use, so that a command pays only for what it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
