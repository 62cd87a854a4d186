"""Text with one row for each point: XYZ, TXT, ASC, CSV and PTS.

`layout` finds how a file is written from its first lines, with `cells` and `headings`. `reading`
then passes blocks of lines to `parsing`, whose fast path is `polars_parsing`. `writing` turns a
cloud into text, and `detection` tells scans from the other text files in a folder.
"""

from pointwright.io.text.reading import read
from pointwright.io.text.writing import write

__all__ = ["read", "write"]
