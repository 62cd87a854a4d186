"""E57, through pye57's binding of libE57Format. pye57's own reader would miss some fields."""

from pointwright.extras import require_extra

require_extra("e57")

from pointwright.io.e57.reading import read  # noqa: E402
from pointwright.io.e57.writing import write  # noqa: E402

__all__ = ["read", "write"]
