"""Which of a recording's caption files is in the language that is spoken."""

import re
from collections.abc import Mapping
from dataclasses import replace

from catalogs.clip import Clip
from catalogs.sources.languages import UNKNOWN, covers, is_named_language, to_bcp47
from catalogs.sources.listing import Listing, SourceError

# Downloaders add the language, and yt-dlp marks the one that is not a translation with `-orig`.
CAPTIONS = re.compile(r"(?:\.([^\W\d]{2,}(?:-\w+)*?)(-orig)?)?(?:\.(?:sdh|cc|auto))?\.(?:srt|vtt)")


def with_captions(clip: Clip, beside: Mapping[str, Listing], has_text: bool) -> Clip:
    """Raises `SourceError` where they may be a translation, and nothing else gives the text."""
    languages: dict[str, str] = {}
    originals = set()
    for suffix in sorted(beside, key=len):
        if found := CAPTIONS.fullmatch(suffix):
            tag = found[1] or ""
            if is_named_language(tag):
                languages[suffix] = to_bcp47(tag)
                originals |= {languages[suffix]} if found[2] else set()
            elif len(tag) <= 3:
                languages[suffix] = UNKNOWN
    if not languages:
        return clip
    settings = beside[next(iter(languages))].settings
    asked = [clip.language] if clip.language != UNKNOWN else settings.languages
    original = originals.pop() if len(originals) == 1 else None  # Each dubbed track has its own.
    if original and not any(covers(name, original) for name in asked):
        clip = replace(clip, language=original)
    spoken = {_base(name) for name in ([original] if original else asked)}
    named = {suffix: _base(code) for suffix, code in languages.items() if code != UNKNOWN}
    if not spoken and len(named) == len(languages):  # With no other word, a lone language is it.
        spoken = set(named.values())
    fitting = [suffix for suffix, code in named.items() if code in spoken]
    if len({_base(languages[suffix]) for suffix in fitting}) == 1:
        chosen: str | None = fitting[0]
        if clip.language == UNKNOWN and len(asked) > 1:
            clip = replace(clip, language=languages[fitting[0]])
    else:
        chosen = next((suffix for suffix, code in languages.items() if code == UNKNOWN), None)
    if chosen:
        return replace(clip, captions=beside[chosen].path, captions_encoding=settings.encoding)
    if has_text:
        return clip
    names = ", ".join(beside[suffix].name for suffix in languages)
    if fitting:
        raise SourceError(
            f"{clip.source} has captions that may be translations: {names}. Name the language "
            f"that is spoken, as in: --language {_base(languages[fitting[0]])}"
        )
    first = next(iter(languages))
    ignore = f"--set 'source.ignore=*{beside[first].name[-len(first) :]}'"
    raise SourceError(
        f"{clip.source} is read as {', '.join(asked)}, but has captions only in another language: "
        f"{names}. If that is spoken, add it to --language. If they are a translation, pass "
        f"over them: {ignore}"
    )


def _base(language: str) -> str:
    return to_bcp47(language).partition("-")[0]
