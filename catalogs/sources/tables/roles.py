"""Which column holds the audio, the text, the speaker and so on."""

import re
import shlex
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
_UNITS = ("", "s", "sec", "secs", "seconds", "ms", "msec", "millis", "milliseconds")
_MILLISECONDS = re.compile("(ms|msec|millis|milliseconds)$")
# These are times only as a pair, of a start with an end or a length.
_PAIRED_WORDS = {
    "offset": "start begin onset offset segment_start seg_start t_start time_start tmin xmin stime",
    "end": "end stop finish segment_end seg_end t_end time_end tmax xmax etime offset",
    "duration": "duration dur length",
}

Roles = dict[str, str]  # Role: column.


def plain(name: str) -> str:
    """`Speaker ID`, `speaker-id` and `speakerId` are one name."""
    return re.sub(r"[\W_]", "", re.sub(r"\((s|sec|seconds)\)", "", name.lower()))


_PLAIN_NAMES = {role: list(map(plain, names.split())) for role, names in _USUAL_NAMES.items()}
_PAIRED_NAMES = {
    role: [
        plain(word) + time + unit
        for unit in _UNITS
        for word in words.split()
        for time in ("", "time")
    ]
    for role, words in _PAIRED_WORDS.items()
}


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
    if not embedded and not ("offset" in roles and "end" in roles):
        roles |= _paired_times(by_name, roles, by_hand)
    return roles


def _paired_times(by_name: dict[str, str], roles: Roles, by_hand: dict[str, str]) -> Roles:
    """`offset` is a start, but beside `onset` or `start` it is the end."""
    taken = {
        column for role, column in roles.items() if role in by_hand or role not in _PAIRED_NAMES
    }
    times = {role: roles[role] for role in _PAIRED_NAMES if role in by_hand and role in roles}
    if "offset" in roles and "duration" in roles and "onset" not in by_name:
        return {}
    for role, names in _PAIRED_NAMES.items():
        free = (by_name[name] for name in names if name in by_name and by_name[name] not in taken)
        if role == "duration" and ("end" in times or role in roles):
            times |= {role: roles[role]} if role in roles else {}
        elif role not in by_hand and (column := next(free, None)):
            times[role] = column
            taken.add(column)
    return times if "offset" in times and len(times) > 1 else {}


def in_milliseconds(column: str) -> bool:
    return bool(_MILLISECONDS.search(plain(column)))


def setting(role: str, column: str) -> str:
    """As it is typed in a shell."""
    return shlex.quote(f"source.columns.{role}={column}")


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
