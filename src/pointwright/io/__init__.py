"""Reading and writing scans, with one module for each format.

`options.ReadOptions` is the way in for reading, `formats` holds the table of formats, and `chunked`
explains how a scan that is larger than memory is handled.
"""

from pointwright.io.formats import check_writable, write
from pointwright.io.options import read
from pointwright.io.paths import find_scans, refuse_overwrite

__all__ = ["check_writable", "find_scans", "read", "refuse_overwrite", "write"]
