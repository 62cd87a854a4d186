"""Text with a row a point: XYZ, TXT, ASC, CSV and PTS."""

from pointwright.io.text.reading import read
from pointwright.io.text.writing import write

__all__ = ["read", "write"]
