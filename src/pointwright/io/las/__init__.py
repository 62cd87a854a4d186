"""LAS and LAZ, through laspy and lazrs.

`reading` decodes the points after `header` has read the header, with `compression` for LAZ.
`writing` encodes them as `layout` plans. Both use `extra_bytes` for the fields that LAS does not
name, and `projection` for the CRS.
"""

from pointwright.io.las.reading import read
from pointwright.io.las.writing import write

__all__ = ["read", "write"]
