"""Settings of `speechwash publish`."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from configs.loading import Names
from configs.selection import SelectionSettings


def _hub_id(name: str) -> str:
    name = re.sub(r"^(hf:(//)?|https://huggingface\.co/)(datasets/)?", "", name.strip()).rstrip("/")
    if not re.fullmatch(r"[\w.-]+/[\w.-]+", name, re.ASCII):
        raise ValueError("a repository on the Hub is written OWNER/NAME")
    return name


class PublishSettings(SelectionSettings):
    """There is no setting for the token, so that it is never stored or logged with these."""

    repo: Annotated[str, AfterValidator(_hub_id)] | None = None
    public: bool = False
    # The source's other columns, which may be personal, go only where they are named here.
    columns: Names = ()
    licence: str | None = None  # Stated on the card in place of the source's.
    i_hold_the_rights: bool = False
    overwrite: bool = False  # Allows a repository that holds something else.
    shard_megabytes: float = Field(default=500, gt=0, le=5000)
