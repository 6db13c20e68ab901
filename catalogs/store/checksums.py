"""JSON files that carry a checksum, since a changed byte can leave them valid JSON."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

_KEY = "checksum"


def with_checksum(content: Mapping[str, Any]) -> dict[str, Any]:
    return {**content, _KEY: _checksum(content)}


def verified(stored: Any) -> dict[str, Any] | None:
    """The content, or None if it is damaged. A file of format 1 has no checksum, and passes."""
    if not isinstance(stored, dict):
        return None
    content = {key: value for key, value in stored.items() if key != _KEY}
    return content if _KEY not in stored or stored[_KEY] == _checksum(content) else None


def _checksum(content: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]
