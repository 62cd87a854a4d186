"""LAS and LAZ, through laspy."""

from pointwright.io.las.reading import read
from pointwright.io.las.writing import write

__all__ = ["read", "write"]
