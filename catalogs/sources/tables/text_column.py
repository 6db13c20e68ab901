"""Stops a listing whose texts would be left behind in a column of an unknown name."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from catalogs.sources.listing import Listing, SourceError
from catalogs.sources.paths import is_audio
from catalogs.sources.tables.cells import are_sentences, first_rows, mostly
from catalogs.sources.tables.roles import Roles, setting
from catalogs.sources.tables.rows import Row

NAME_OF_TEXT = re.compile(
    r"((?<!con)te?xt|transcri(pt|ption)|sentence|utterance|words?|phrase|"
    r"文本|文字|内容|台词|テキスト|텍스트|текст|texto|texte|testo|tekst)s?([\W_]+[a-z]{2}(?<!id))?$",
    re.IGNORECASE,
)
_NEVER_SAID = re.compile(
    "descri|comment|(?<!an)note|remark|title|licen[cs]e|credit|attribut|source|author|name|tags|"
    "accent|reason|categor|class",
    re.IGNORECASE,
)
_MOST_ITEMS = 20


def check_text(listing: Listing, roles: Roles, head: Sequence[Row], lines: Iterable[str]) -> None:
    """`head` has the first rows, and `lines` shows them."""
    if listing.settings.columns.text is not None or any(r.get(roles.get("text", "")) for r in head):
        return
    for name in dict.fromkeys(chain.from_iterable(head)):
        if name in roles.values():
            continue
        by_key: dict[str, list[str]] = {}
        for key, value in chain.from_iterable(_strings(name, row.get(name)) for row in head):
            by_key.setdefault(key, []).append(value)
        for key, values in by_key.items():
            has_letters = mostly(any(map(str.isalpha, value[:200])) for value in values)
            may_be_said = "text" not in roles and not _NEVER_SAID.search(key)
            if (NAME_OF_TEXT.search(key) and has_letters) or (
                may_be_said and are_sentences(values)
            ):
                fix = f"add: --set {setting('text', name)}"
                fix = fix if key == name else "give it a column of its own."
                raise SourceError(
                    f"No column of {listing.label} is known to hold the text. It starts:"
                    f"{first_rows(lines)}If it is '{key}', {fix}\n"
                    "If there is none: --set source.columns.text="
                )


def as_lines(rows: Iterable[Row]) -> Iterator[str]:
    """For a message about a file that is not text."""
    for row in rows:
        yield ", ".join(f"{k}: {v!r:.60}" for k, v in row.items() if not isinstance(v, dict))


def _strings(key: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, str) and value.strip() and not is_audio(value):
        yield key, value
    elif isinstance(value, dict):
        for inner, item in islice(value.items(), _MOST_ITEMS):
            yield from _strings(f"{key}.{inner}", item)
    elif isinstance(value, list):
        for item in value[:_MOST_ITEMS]:
            yield from _strings(key, item)
