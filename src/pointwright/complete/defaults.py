"""The defaults of a completion. The command's help shows them, so this imports nothing."""

ORIGIN = (0.0, 0.0, 0.0)
MAX_OBJECTS = 100
MAX_ERROR = 0.012
"""The predicted CD-L1, as a share of the diagonal, above which a result is unreliable."""
