"""Speakers for corpora that name none, such as FLEURS."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from catalogs.audio import storage
from configs.tts import TtsSettings
from enhancer.judges.speakers.clustering import Voices
from enhancer.judges.speakers.encoder import SpeakerEncoder, load_speaker_encoder
from tts_eval.clips import ORIGINAL, PairedClip
from tts_eval.data.audio import usable_audio
from tts_eval.files import ExperimentError, Progress, chunks, fingerprint, write_arrays


def group_by_voice(
    clips: Sequence[PairedClip], settings: TtsSettings, cache: Path, progress: Progress
) -> None:
    """Give each clip a speaker, by its original audio. One that cannot be read keeps none."""
    if settings.judges.speaker_model is None:
        raise ExperimentError(
            f"{len(clips):,} clips name no speaker, and a clip's context must be of its speaker. "
            "Set judges.speaker_model, so that they can be grouped by voice."
        )
    encoder = load_speaker_encoder(settings.judges.speaker_model, settings.device)
    done = 0
    for language in sorted({clip.language for clip in clips}):
        group = [clip for clip in clips if clip.language == language]
        embeddings: dict[str, np.ndarray] = {}
        for chunk in chunks(group):
            embeddings |= _embed(chunk, encoder, settings, cache)
            progress(done := done + len(chunk), len(clips))
        voices = Voices.load(None)
        voices.learn([embeddings], encoder.threshold)
        names = voices.name(embeddings)
        for clip in group:
            clip.speaker = f"{language}-{names[clip.id]}" if clip.id in names else None


def _embed(
    clips: Sequence[PairedClip], encoder: SpeakerEncoder, settings: TtsSettings, cache: Path
) -> dict[str, np.ndarray]:
    refs = [clip.audio[ORIGINAL] for clip in clips]
    limits = settings.data.min_seconds, settings.data.max_seconds
    path = cache / f"{fingerprint(encoder.name, limits, [*map(storage.fingerprint, refs)])}.npz"
    if not path.is_file():
        takes = enumerate(usable_audio(ref, settings.data) for ref in refs)
        vectors = {index: encoder.embed(*audio) for index, audio in takes if audio}
        write_arrays(path, indices=list(vectors), vectors=list(vectors.values()))
    with np.load(path) as saved:
        return {clips[i].id: v for i, v in zip(saved["indices"], saved["vectors"], strict=True)}
