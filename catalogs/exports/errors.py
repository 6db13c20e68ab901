"""Why an export is refused."""

from configs.errors import SpeechwashError


class ExportError(SpeechwashError):
    """The export cannot be written where it was asked for."""
