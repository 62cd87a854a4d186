"""Reading and writing scans, with one module a format."""

from pointwright.io.formats import check_writable, read, write
from pointwright.io.paths import find_scans, refuse_overwrite

__all__ = ["check_writable", "find_scans", "read", "refuse_overwrite", "write"]
