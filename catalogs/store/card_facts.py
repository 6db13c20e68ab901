"""The card's sections for someone who has never seen speechwash: what is here, column by column."""

from collections.abc import Mapping
from typing import Any

from catalogs.pages.markdown import literal
from catalogs.store.profile import PROFILE
from catalogs.wording import counted, spell_time

_MEANINGS = {
    "id": "The clip's name. It never changes",
    "audio": "Mono FLAC",
    "text": "The transcript, as written",
    "text_spoken": "The transcript as it is said, with numbers and abbreviations in words",
    "text_origin": "Who wrote the transcript: the source, a machine or a reviewer",
    "speaker": "Who speaks",
    "speaker_similarity": "How much the voice is like that speaker's other clips. 1 is the most",
    "wrong_speaker": "Whether a model takes the voice for someone else's",
    "language": "A BCP 47 code; und where it is not known",
    "duration": "Seconds",
    "sample_rate": "Hz",
    "mos_before": "Predicted opinion score of the source, from 1 (bad) to 5 (excellent)",
    "mos_after": "The same of the audio here. Choose clips by this",
    "snr_before": "Estimated speech-to-noise ratio of the source, in dB. Higher is cleaner",
    "c50_before": "Estimated clarity of the source's room, in dB. Lower is more reverberant",
    "bandwidth_before": "How far up the source reaches, in Hz. Any treble above is synthetic",
    "bandwidth": "How far up the audio here reaches, in Hz",
    "music_before": "Share of the source with music, from 0 to 1",
    "overlap": "Share of the source in which two people speak at once, from 0 to 1",
    "pitch": "Median pitch of the voice, in Hz",
    "pitch_std": "Standard deviation of the pitch, in Hz",
    "speaking_rate": "Letters a second of speech. Compare it only within a language",
    "duplicate_of": "The id of an earlier clip with the same recording",
    "heard": "What a speech recogniser read in the clip",
    "heard_language": "The language that it heard",
    "cer": "Character error rate of that reading against the transcript. 0 is agreement",
    "vqscore_before": "VQScore of the source, from 0 to 1. Higher is cleaner",
    "vqscore_after": "The same of the audio here",
    "dnsmos_before": "DNSMOS of the source, from 1 to 5, on a sample of the clips",
    "dnsmos_after": "The same of the audio here",
    "outcome": "enhanced if a model processed the audio, and original if not",
    "reason": "Why the original was kept",
    "guard": "The checks that compared the enhanced audio with the original, and their results",
    "model": "The name and digest of the weights that made the row",
    "source": "Where in the source corpus the audio lies",
}


def columns_section(run: Mapping[str, Any]) -> str:
    """`run` is as `disclosure.shown_run` gives it."""
    rows = (f"| `{n}` | {meaning} |" for n, meaning in _MEANINGS.items() if n in run["own_columns"])
    lines = "\n".join(["| Column | Meaning |", "|---|---|", *rows])
    added = ", ".join(map(literal, run.get("step_columns", ())))
    others = f"The maker's own steps added {added}. " if added else ""
    return (
        f"## Columns\n\n{lines}\n\n"
        f"{others}Any other column is the source's. An empty cell was not measured. "
        "Scores are a model's estimates: nobody has rated these clips by ear."
    )


def glance_section(run: Mapping[str, Any]) -> str:
    profile = run.get(PROFILE, {})
    if "all" not in profile:
        return ""
    facts = {
        "Speakers": _speakers(profile, run["settings"].get("speakers", {}).get("cluster")),
        "Text": _text(profile),
        "Treble": _treble(profile),
        "Source audio": _conditions(profile),
        "Copies": _copies(profile),
    }
    return "## At a glance\n\n" + "\n".join(f"- {k}: {v}" for k, v in facts.items() if v)


def _clips(profile: Mapping[str, Any], kind: str) -> int:
    return profile.get(kind, {}).get("clips", 0)


def _speakers(profile: Mapping[str, Any], are_clustered: bool) -> str:
    speakers = profile["speakers"]
    if not speakers["count"]:
        return "not known."
    origin = (
        "Where the source named none, a model grouped the clips by voice, and may have erred"
        if are_clustered
        else "They are as the source names them"
    )
    unnamed = _clips(profile, "all") - speakers["clips"]
    return (
        f"{speakers['count']:,}, with up to {spell_time(speakers['most_seconds'])} each. {origin}."
        + (f" No speaker is known for {counted(unnamed)}." if unnamed else "")
    )


def _text(profile: Mapping[str, Any]) -> str:
    machine, reviewed = _clips(profile, "machine_text"), _clips(profile, "reviewed_text")
    texts = _clips(profile, "text")
    counts = {
        "with the source's transcript": texts - machine - reviewed,
        "transcribed by a machine": machine,
        "corrected by a reviewer": reviewed,
        "without a transcript": _clips(profile, "all") - texts,
    }
    return ", ".join(f"{counted(count)} {kind}" for kind, count in counts.items() if count) + "."


def _treble(profile: Mapping[str, Any]) -> str:
    measured = _clips(profile, "source_measured")
    if not measured:
        return ""
    unknown = _clips(profile, "all") - measured
    rest = f" It was not measured for {counted(unknown)}." if unknown else ""
    if not (treble := profile.get("treble")):
        return f"no clip reaches noticeably higher than its source.{rest}"
    low, high = (treble[edge] / treble["clips"] / 1000 for edge in ("from", "to"))
    return (
        f"synthetic in {counted(treble['clips'])} "
        f"({treble['seconds'] / profile['all']['seconds']:.0%} of the time), "
        f"on average from {low:.1f} to {high:.1f} kHz.{rest}"
    )


def _conditions(profile: Mapping[str, Any]) -> str:
    if not (_clips(profile, "snr_before") and _clips(profile, "c50_before")):
        return ""
    snr, c50 = (profile[n]["sum"] / profile[n]["clips"] for n in ("snr_before", "c50_before"))
    return (
        f"a mean SNR of {snr:.0f} dB and C50 of {c50:.0f} dB, by estimate. Music was found in "
        f"{counted(_clips(profile, 'music'))}, and overlapping voices in "
        f"{_clips(profile, 'overlap'):,}."
    )


def _copies(profile: Mapping[str, Any]) -> str:
    copies = _clips(profile, "copies")
    return (
        f"{counted(copies)} with an earlier clip's recording; see `duplicate_of`." if copies else ""
    )
