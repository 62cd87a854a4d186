"""Text with one row for each point: XYZ, TXT, ASC, CSV and PTS.

`layout` finds how a file is written from its first lines, with `cells` and `headings`. `reading`
then passes blocks of lines to `parsing`, whose fast path is `polars_parsing`. `writing` gives
numbers their original digits with `source_cells`. `detection` tells scans from other text files.
"""

from pointwright.io.text.reading import read
from pointwright.io.text.writing import write

__all__ = ["read", "write"]
