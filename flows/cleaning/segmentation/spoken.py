"""The words of a caption that are spoken, without what is written only for the eye."""

import re

UNWRITTEN = "WORD_LEFT_OUT"  # Stands for speech that the captions leave out.
MISSING_WORD = "text_mismatch: the captions leave out a spoken word"

# Joiners are spelling in Persian and Indic scripts, and stay.
INVISIBLE = re.compile("[\u00ad\u061c\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]")
_OPEN, _CLOSE = r"\[\uff3b\u3010\u3014", r"\]\uff3d\u3011\u3015"
_LEFT_OUT = re.compile(
    rf"[{_OPEN}(\uff08]\s*(?:_+|\*+|\?+|(?:bleep|censored|expletive|inaudible|indistinct|"
    r"unintelligible|indiscernible|crosstalk|foreign|speak(?:s|ing) (?:in )?\w|unverst\u00e4ndlich|"
    rf"ininteligible|\u043d\u0435\u0440\u0430\u0437\u0431\u043e\u0440\u0447)[^{_CLOSE})\uff09]{{0,40}})"
    rf"\s*[{_CLOSE})\uff09]"
    r"|\b[^\W\d]+\*{2,}\w*|\b[^\W\d]+\*[^\W\d]+|(?<!\S)\*{3,}[^\W\d]*|\b\w*_{3,}\w*",
    re.IGNORECASE,
)
_BOLD = re.compile(r"(?<![\w*])\*\*(\w[^*]*)\*\*(?![\w*])")
_NEVER_SPOKEN = re.compile(rf"[{_OPEN}][^{_OPEN}{_CLOSE}]*[{_CLOSE}]:?|[\u2669-\u266c]")
_ASIDE = re.compile(r"\(([^()]*)\):?|\uff08([^\uff08\uff09]*)\uff09|\*([^*\d]+)\*")
_SOUND = re.compile(
    r"(?:\w+ )?(?:laugh|chuckl|giggl|sigh|gasp|groan|grunt|cough|sniff|sob|scoff|applau|cheer|"
    r"whisper|clears throat|music|pause)(?:e|s|es|ed|ing|ter|se)?(?: \w+ly| playing| plays)?",
    re.IGNORECASE,
)
_KANA = re.compile("[\u3040-\u30ff]+")  # The reading of the word before it.
_TURN = re.compile(r"^\s*(?:>>+|[-\u2010\u2013\u2014](?!\d))", re.MULTILINE)
_SENTENCE_ENDS = tuple('.!?:")*\u2026\u3002\uff01\uff1f\uff09\u061f\u0964')


def spoken_words(caption: str) -> str:
    """Line for line. `UNWRITTEN` replaces a word that is bleeped or was not understood."""
    text = _LEFT_OUT.sub("\0", _BOLD.sub(r"\1", INVISIBLE.sub("", caption).replace("\0", "")))
    text = _TURN.sub("", _NEVER_SPOKEN.sub("", text))
    text = _TURN.sub("", _ASIDE.sub(_if_spoken, text)).replace("\0", UNWRITTEN)
    lines = (re.sub(" {2,}", " ", line).strip() for line in text.split("\n"))
    return "\n".join(filter(None, lines))


def _if_spoken(aside: re.Match[str]) -> str:
    """Round brackets and stars hold a label between sentences, and mostly speech inside one."""
    inner = (aside[1] or aside[2] or aside[3] or "").strip()
    before, after = aside.string[: aside.start()].rstrip(), aside.string[aside.end() :].lstrip()
    opens = not before or before.endswith(_SENTENCE_ENDS)
    is_between = opens and not after[:1].islower()
    if is_between or _SOUND.fullmatch(inner) or _KANA.fullmatch(inner):
        return ""
    return inner if aside[3] else aside[0]
