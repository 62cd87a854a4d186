"""The errors that pointwright raises. Each message is one line with the cause and the remedy."""


class PointwrightError(Exception):
    """The work could not be done."""


class UsageError(PointwrightError):
    """An argument is wrong, whatever the files hold."""


class FileError(PointwrightError):
    """A file is missing, damaged, of the wrong kind or cannot be written."""


class DataError(PointwrightError):
    """A file was read, but does not hold what the work needs."""


class UnlabelledError(DataError):
    """A scan has no labels, so training and scoring leave it out."""
