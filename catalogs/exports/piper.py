"""Piper's table, and the settings that start its trainer."""

import csv
import hashlib
import shlex
from collections import Counter
from pathlib import PurePosixPath

import yaml

from catalogs.exports.destination import Destination
from catalogs.exports.layouts import UNKNOWN_SPEAKER, AudioFile, Contents, OneTable, Row, one_line

CONFIG = "piper.yaml"
_USUAL_RATE = 22_050
_ENGLISH = "en-us"
# The voices of the eSpeak NG in Piper 1.8 whose names are language tags.
_VOICE_NAMES = """
    ab af am an ar as az ba be bg bn bpy bs ca chr cmn crh cs cv cy da de el en-029 en-us eo es
    es-419 et eu fa fi fr fr-be fr-ch ga gd gn grc gu hak haw he hi hr ht hu hy hyw ia id io is it
    ja jbo ka kk kl kn ko kok ku ky la lb lfn lt ltg lv mi mk ml mn mr ms mt mto my nb nci ne nl
    nog om or pa pap pl pt pt-br qu quc ro ru rup sd shn si sk sl smj sq sr sv sw ta te th ti tk
    tn tr tt ug uk ur uz vi yue
"""
ESPEAK_VOICES = frozenset(_VOICE_NAMES.split())
_OTHER_NAMES = {"en": _ENGLISH, "en-gb": "en", "zh": "cmn", "no": "nb", "es-mx": "es-419"}


class Piper(OneTable):
    """Piper reads `id|text` or `id|speaker|text` as CSV, quotes and all."""

    def __init__(self, destination: Destination, contents: Contents) -> None:
        super().__init__(destination, contents)
        self._languages: Counter[str] = Counter()
        self._speakers: set[str] = set()
        self._labels = hashlib.sha256()

    def add(self, row: Row, audio: AudioFile) -> None:
        speaker = one_line(row["speaker"] or UNKNOWN_SPEAKER)
        labels = [speaker] * (len(self.contents.speakers) > 1) + [one_line(self._spoken(row))]
        table = csv.writer(
            self.destination.index("metadata.csv"), delimiter="|", lineterminator="\n"
        )
        table.writerow([PurePosixPath(audio.name).stem, *labels])
        self._languages[row["language"]] += 1
        self._speakers.add(speaker)
        self._labels.update(ascii(labels).encode())

    def finish(self) -> None:
        rates, voice = self.contents.rates, _espeak_voice(self._language) or _ENGLISH
        # Piper finds a cached clip by its row number and first words, whatever the audio is now.
        content = self._labels.copy()
        content.update(f"{self.destination.audio_digest} {voice}".encode())
        settings = {
            "model": {
                "sample_rate": min(rates) if len(rates) == 1 else _USUAL_RATE,
                "num_speakers": len(self._speakers),
            },
            "data": {
                "voice_name": "voice",
                "csv_path": "metadata.csv",
                "audio_dir": "wavs",
                "espeak_voice": voice,
                "cache_dir": f"cache-{content.hexdigest()[:12]}",
                "config_path": "voice.onnx.json",
            },
        }
        yaml.safe_dump(settings, self.destination.index(CONFIG), sort_keys=False)

    def notes(self) -> list[str]:
        folder = shlex.quote(str(self.destination.root))
        command = f"cd {folder} && python -m piper.train fit --config {CONFIG}"
        notes = super().notes()
        if not _espeak_voice(self._language):
            command += f" --data.espeak_voice {_ENGLISH}"
            cause = f"Piper has no phonemes for '{self._language}'"
            cause = "The language is unknown" if self._language == "und" else cause
            notes.append(f"{cause}. In the command below, put the nearest eSpeak voice.")
        return [*notes, f"To train: {command}"]

    @property
    def _language(self) -> str:
        return self._languages.most_common(1)[0][0]


def _espeak_voice(language: str) -> str | None:
    primary, *subtags = language.lower().split("-")
    for tag in [*(f"{primary}-{subtag}" for subtag in subtags), primary]:
        if tag in ESPEAK_VOICES or tag in _OTHER_NAMES:
            return _OTHER_NAMES.get(tag, tag)
    return None
