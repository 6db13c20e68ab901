"""NeMo's manifests. Its TTS datasets disagree on paths and speakers, so there are two sets."""

import json
import tempfile
from typing import Any

from catalogs.exports.destination import Destination
from catalogs.exports.layouts import UNKNOWN_SPEAKER, AudioFile, Contents, Layout, Row
from catalogs.wording import counted

SPEAKERS = "speakers.json"
_Context = tuple[str, float]  # A file and its duration.


class Nemo(Layout):
    """`TextToSpeechDataset` looks a speaker's name up in a map, and takes an `audio_dir`.

    Magpie's dataset is built on it, and hears the voice in a context clip. FastPitch's
    `TTSDataset` takes the path and the speaker as they stand, so those are absolute and a number.
    """

    def __init__(self, destination: Destination, contents: Contents) -> None:
        super().__init__(destination, contents)
        # Numbered as they come, so that the numbers last as the corpus grows.
        self._speakers: dict[str, int] = {}
        self._latest: dict[tuple[str, str], _Context] = {}  # For each split and speaker.
        self._untranscribed = 0
        # A speaker's first clip has the last as its context, so the lines wait.
        self._waiting = tempfile.TemporaryFile("w+", dir=destination.staging)  # noqa: SIM115

    def add(self, row: Row, audio: AudioFile) -> None:
        speaker = row["speaker"] or UNKNOWN_SPEAKER
        entry = {
            "audio_filepath": audio.name,
            "duration": audio.duration,
            "text": row["text"] or "",
            "speaker": speaker,
            "language": row["language"],
            "id": row["id"],
            **self._normalised(row),
        }
        extras = {k: v for k, v in self._extras(row).items() if k not in entry}
        self._speakers.setdefault(speaker, len(self._speakers))
        self._untranscribed += not entry["text"].strip()
        if row["speaker"]:  # Clips without one may each have another voice.
            self._latest[row["split"], speaker] = audio.name, audio.duration
        self._waiting.write(json.dumps([row["split"], entry | extras]) + "\n")

    def finish(self) -> None:
        with self._waiting as lines:
            lines.seek(0)
            for split, entry in map(json.loads, lines):
                context = self._context(split, entry)
                if self._is_mixed and not entry["text"].strip():
                    self._write(f"{split}_untranscribed_manifest.jsonl", entry)
                    continue
                self._write(f"{split}_manifest.jsonl", entry | context)
                plain = {
                    "audio_filepath": str(self.destination.root / entry["audio_filepath"]),
                    "speaker": self._speakers[entry["speaker"]],
                }
                # Not .json, or `clean` would take each clip twice from a folder that it is given.
                self._write(f"fastpitch/{split}.manifest", entry | plain)
        self._write(SPEAKERS, self._speakers)

    def notes(self) -> list[str]:
        notes = [
            f"FastPitch reads fastpitch/*.manifest, with n_speakers={len(self._speakers)}.",
            "NeMo's other TTS datasets read *_manifest.jsonl, with this folder as audio_dir "
            f"and {SPEAKERS} as speaker_path.",
        ]
        if self._untranscribed:
            where = ", in *_untranscribed_manifest.jsonl" * self._is_mixed
            notes.append(
                f"No text for {counted(self._untranscribed)}{where}. `clean --transcribe` adds it."
            )
        return notes

    @property
    def _is_mixed(self) -> bool:
        """A TTS must not meet a clip without text. A corpus of only those is for a codec."""
        return 0 < self._untranscribed < self.contents.clips

    def _context(self, split: str, entry: dict[str, Any]) -> dict[str, Any]:
        """The speaker's clip before this one. Magpie cannot batch clips with and without one."""
        voice, own = (split, entry["speaker"]), (entry["audio_filepath"], entry["duration"])
        name, duration = self._latest.get(voice, own)
        if voice in self._latest:
            self._latest[voice] = own
        return {"context_audio_filepath": name, "context_audio_duration": duration}

    def _write(self, name: str, entry: dict[str, Any]) -> None:
        # In ASCII: NeMo's readers take U+2028 for a line break, or use the locale's encoding.
        self.destination.index(name).write(json.dumps(entry) + "\n")
