"""The defaults of a completion. The command's help shows them, so this module imports nothing."""

ORIGIN = (0.0, 0.0, 0.0)
"""The sensor's position, where nothing gives another."""
MAX_OBJECTS = 100
"""The most objects of one scene that are completed."""
MAX_ERROR = 0.0165
"""The predicted CD-L1, as a share of the diagonal, above which a result is unreliable."""
