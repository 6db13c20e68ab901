"""Reading an output of format 1 as one of today's. The next `clean` then stores it so."""

import json
import re
from dataclasses import replace
from typing import Any

from catalogs.hash_sampling import short_hash
from catalogs.store.disclosure import model_label
from catalogs.store.schema import MODEL, Dropped, Kept

MARKER_1 = {
    "format_version": 1,
    "measured": {"bandwidth": {"version": "1", "columns": ["bandwidth"], "awaiting": []}},
}

# A long word in which letters and digits alternate, or a UUID.
_TOKEN = re.compile(
    r"(?=[a-z\d]{15})(?:[a-z]*\d+[a-z]+){3}|[\da-f]{8}(?:-[\da-f]{4}){3}-", re.IGNORECASE
)

# Format 1 does not say which settings the user chose. These defaults tell; any other was None.
_DEFAULTS_1 = {
    "precision": "float32",
    "segment.above": 60.0,
    "segment.shortest": 2.0,
    "segment.longest": 20.0,
    "segment.pause": 0.5,
    "segment.margin": 0.2,
    "segment.max_mismatch": 0.3,
    "transcribe": False,
    "speakers.cluster": False,
    "guard.mode": "full",
    "guard.recogniser.model": "openai/whisper-base",
    "guard.dnsmos_per_hour": 12.0,
    "guard.max_missing": 0.18,
    "guard.max_silenced": 0.2,
    "guard.max_dulling": 9.0,
    "guard.max_added": 0.14,
    "guard.max_quality_fall": 0.01,
    "guard.doubt": 0.1,
    "guard.max_cer_rise": 0.05,
    "guard.max_cer_change": 0.15,
    "output.trim": False,
    "output.trim_margin": 0.1,
    "filters.require_text": False,
}


def upgraded_run(run: dict[str, Any]) -> dict[str, Any]:
    if run["format_version"] != 1:
        return run
    name = run["source"]["name"]
    if _TOKEN.search(name):  # Format 1 named a corpus after a part of its URL.
        run = run | {"source": run["source"] | {"name": f"corpus-{short_hash(name)}"}}
    if "recipe" not in run:
        return run
    settings, model = dict(run["recipe"]["choices"]), run["model"]["name"]
    weights = settings.pop("weights")
    recipe = {
        "settings": settings,
        "given": [name for name, value in settings.items() if value != _DEFAULTS_1.get(name)],
        "model": model,
        "weights": weights,
        "round": run["recipe"]["round"],
        "digest": run["recipe"]["digest"],
        "first_model": model_label(model, weights),
    }
    return run | {"recipe": recipe}


def row_1(row: Kept | Dropped, model: str) -> Kept | Dropped:
    """A source's own `model` column gives way to ours."""
    if not isinstance(row, Kept):
        return row
    theirs = {f"source_{MODEL}": row.columns[MODEL]} if MODEL in row.columns else {}
    return replace(row, columns=theirs | row.columns | {MODEL: model})


def made_by_1(model: str) -> str:
    steps = "decode hear enhance guard finish rescore filter embed_voice encode"
    return json.dumps({"weights": model.rpartition("@")[2], **dict.fromkeys(steps.split(), "1")})
