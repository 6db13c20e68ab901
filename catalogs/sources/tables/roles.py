"""Which column holds the audio, the text, the speaker and so on."""

import re
from collections.abc import Collection, Iterable

from catalogs.sources.listing import Listing, SourceError
from configs.sources import ColumnRoles

# In order of preference.
_USUAL_NAMES = {
    "audio": "audio_filepath audio file_name filename audio_path audio_file audio_filename wav "
    "wav_path wav_file wav_filename path file_path filepath file audio_url mp3 flac",
    "id": "id utt_id utterance_id uid audio_id clip_id segment_id",
    "text": "text raw_transcription transcript transcription sentence raw_text normalized_text "
    "text_normalized text_original txt caption",
    "speaker": "speaker speaker_id client_id speaker_name spk_id spk",
    "language": "language lang locale language_code",
    "split": "split",
    "offset": "offset start start_time",
    "duration": "duration audio_duration",
    "end": "end end_time",
    "channel": "channel channel_selector",
}
_SPAN_ROLES = ("offset", "end", "channel")

Roles = dict[str, str]  # Role: column.


def plain(name: str) -> str:
    """`Speaker ID`, `speaker-id` and `speakerId` are one name."""
    return re.sub(r"[\W_]", "", re.sub(r"\((s|sec|seconds)\)", "", name.lower()))


_PLAIN_NAMES = {role: list(map(plain, names.split())) for role, names in _USUAL_NAMES.items()}


def find_roles(columns: Iterable[str], chosen: ColumnRoles, embedded: bool = False) -> Roles:
    """Beside `embedded` audio, times say where it was cut from, and are not applied again."""
    columns = list(columns)
    by_name = {plain(column): column for column in reversed(columns)}
    by_hand = chosen.model_dump(exclude_none=True)
    roles = {
        role: name if name in columns else by_name[plain(name)]
        for role, name in by_hand.items()
        if name and plain(name) in by_name
    }
    for role, names in _PLAIN_NAMES.items():
        if role in by_hand or (embedded and role in _SPAN_ROLES):
            continue
        free = (by_name[n] for n in names if n in by_name and by_name[n] not in roles.values())
        if column := next(free, None):
            roles[role] = column
    return roles


def check_roles(listing: Listing, columns: Collection[str], needs_audio: bool = True) -> None:
    chosen = listing.settings.columns
    roles = find_roles(columns, chosen)
    has = f"It has: {', '.join(list(columns)[:30])}."
    for role, name in chosen.model_dump(exclude_none=True).items():
        if name and role not in roles:
            raise SourceError(f"{listing.label} has no column '{name}' for the {role}. {has}")
    if needs_audio and "audio" not in roles:
        raise SourceError(
            f"No column of {listing.label} is known to hold the audio. {has} "
            "Name it: --set source.columns.audio=NAME."
        )


def describe_roles(roles: Roles) -> str:
    """Only what a reader would not take for granted."""
    told = [
        f"{role} from '{column}'"
        for role, column in roles.items()
        if role == "text" or (plain(column) != role and role != "audio")
    ]
    return ", ".join(told if "text" in roles else ["no text column", *told])
