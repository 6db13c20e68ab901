"""What both layouts of weights files raise."""

from configs.errors import SpeechwashError


class CheckpointError(SpeechwashError):
    """A weights file cannot be used."""
