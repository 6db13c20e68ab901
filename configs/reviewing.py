"""Settings of `speechwash review`."""

from pydantic import Field

from configs.loading import Settings
from configs.models import Device


class ReviewSettings(Settings):
    port: int = Field(default=0, ge=0, le=65535)  # 0: any that is free.
    browser: bool = True  # Open the app, when run in a terminal.
    device: Device = "auto"  # For making the other version of a clip.
