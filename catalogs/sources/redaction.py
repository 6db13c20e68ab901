"""Keeping passwords, tokens and local paths out of the labels that an output stores."""

import re
from dataclasses import replace
from typing import Any

from catalogs.clip import Clip
from catalogs.hash_sampling import short_hash

_USER = r"[^\s/?#\"<>]*@|[^\s/:]+:(?!\d+/)[^\s@]{,200}@"  # An AWS secret may hold a slash.
_URL = re.compile(rf"(?<=\w://)(?:{_USER})?([^\s?#\"<>]*)([^\s\"<>]*)")
_SECRET = re.compile(
    r"[^=]*(token|sig|key|secret|pass|pwd|auth|credential|session|policy|hmac|jwt|code|x-amz|x-goog)"
    r"|.*[\w%+/~.-]{20}",  # Under any name, a long value may be a token.
    re.IGNORECASE,
)
_USUAL_ROOTS = (
    "home|Users|root|mnt|media|Volumes|tmp|private|var|srv|opt|data|datasets|scratch|work|"
    "workspace|content|kaggle|export|nfs|lustre|gpfs"
)
_PATH_START = rf"(?:file://|~/|[A-Za-z]:[\\/](?!/)|\\\\\w|/(?:{_USUAL_ROOTS})/)"
# A slash alone proves nothing: `/m/09x0r` is a class of AudioSet, and `/kat/` is phonemes.
_WHOLE_PATH = re.compile(rf"{_PATH_START}.*|/[\w.-]+/.+\.[A-Za-z]\w{{1,7}}(:\d+)?", re.ASCII)
_PATH_IN_TEXT = re.compile(rf"(?<![^\s\"'=(\[,]){_PATH_START}[^\s\"']*")
_RELATIVE_PATH = re.compile(r"\w[\w./-]*")
_FILE_NAME = re.compile(r"(.*)[\\/]([^\\/]+\.[A-Za-z]\w{1,7}(?::\d+)?)")


def redacted(clip: Clip) -> Clip:
    """The transcript is what was said, and stays as it is."""
    if not any(map(_may_leak, filter(None, (clip.id, clip.speaker, *clip.columns.values())))):
        return clip
    id_, speaker, columns = _redact([clip.id, clip.speaker, clip.columns])
    return replace(clip, id=id_, speaker=speaker, columns=columns)


def holds_secret(text: str) -> bool:
    """Whether a URL in it has a user, a password or what may be a token."""
    return without_url_secrets(text) != text


def without_url_secrets(text: str) -> str:
    return _URL.sub(_without_secrets, text)


def _may_leak(value: Any) -> bool:
    if isinstance(value, str):
        # Most ids are relative paths, and must cost next to nothing.
        return "\\" in value or ("/" in value and not _RELATIVE_PATH.fullmatch(value))
    return isinstance(value, list | tuple | dict)


def _redact(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _redact(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_redact, value))
    if not isinstance(value, str):
        return value
    if path := _WHOLE_PATH.fullmatch(value.strip()):
        return _without_folder(path)
    return _URL.sub(_without_secrets, _PATH_IN_TEXT.sub(_without_folder, value))


def _without_folder(path: re.Match[str]) -> str:
    """A digest stands for the folder, so that paths that differed still do."""
    file = _FILE_NAME.fullmatch(path[0])
    return f"{short_hash(file[1])}/{file[2]}" if file else short_hash(path[0])


def _without_secrets(url: re.Match[str]) -> str:
    """`watch?v=...` names the work, and credit needs it. So only some parameters go."""
    place, tail = url.groups()
    query, mark, fragment = tail.partition("#")
    return place + _harmless("?", query[1:]) + _harmless(mark, fragment)


def _harmless(mark: str, parameters: str) -> str:
    kept = "&".join(one for one in parameters.split("&") if not _SECRET.match(one))
    return kept and mark + kept
