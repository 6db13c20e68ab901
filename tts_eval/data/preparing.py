"""The first step: pair, split, and write out the test set."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from catalogs.audio.decode import read_audio
from catalogs.audio.encode import flac_bytes
from catalogs.store.folder import OutputFolder
from catalogs.store.lock import lease
from configs.tts import TtsSettings
from tts_eval.clips import ENHANCED, ORIGINAL, PairedClip
from tts_eval.data.audio import usable_audio
from tts_eval.data.pairing import Corpus, Pairing, pair_corpora
from tts_eval.data.speakers import group_by_voice
from tts_eval.data.splitting import Split, is_for_training, split_language
from tts_eval.experiment import RECORD, Experiment, is_experiment, selection_digest
from tts_eval.files import ExperimentError, Progress, read_json, write_if_changed


def prepare(
    corpora: Sequence[Corpus], folder: Path, settings: TtsSettings, progress: Progress
) -> Experiment:
    """A lone arm is only a test set, for `evaluate`: nothing is set aside for training."""
    arms = _check_arms(corpora)
    _check_destination(folder, corpora)
    if len(arms) == 1 and len((read_json(folder / RECORD) or {}).get("arms", ())) > 1:
        raise ExperimentError(
            f"{folder} has a test set of its own. Leave out --reference, or choose a new folder."
        )
    pairing = pair_corpora(corpora, settings)
    experiment = Experiment(folder, settings)
    if not is_experiment(folder):
        experiment.save_record({})
    with lease(OutputFolder(folder)):
        unnamed = [clip for clip in pairing.clips if not clip.speaker]
        if unnamed:
            group_by_voice(unnamed, settings, experiment.work / "voices", progress)
        splits = _split(pairing, settings, trains=len(arms) > 1)
        clips = _assign_roles(pairing.clips, splits)
        experiment.save_record({})  # Until the end, the folder says that it is not paired.
        experiment.save_clips(clips)
        _write_test_set(folder, clips, arms)
        experiment.save_settings()
        trained = {clip.speaker for clip in clips if clip.split == "train"}  # In any language.
        record = {
            "arms": arms,
            "corpora": pairing.corpora,
            "data": settings.data.model_dump(mode="json"),
            "languages": {name: _describe(split, trained) for name, split in splits.items()},
            "left_out": dict(pairing.left_out),
            "grouped_by_voice": len(unnamed),
        }
        if digest := selection_digest(settings):
            record["selection"] = digest
        experiment.save_record(record)
    return experiment


def _check_arms(corpora: Sequence[Corpus]) -> list[str]:
    arms = sorted(corpora[0], key=lambda arm: (arm != ORIGINAL, arm != ENHANCED, arm))
    for arm in arms:
        if not re.fullmatch(r"[a-z0-9_]{1,40}", arm):
            raise ExperimentError(f"'{arm}' cannot name an arm. Use a-z, 0-9 and _.")
    if any(set(corpus) != {ORIGINAL, *arms} for corpus in corpora):
        raise ExperimentError(f"Every corpus needs the same arms, and one named {ORIGINAL}.")
    return arms


def _check_destination(folder: Path, corpora: Sequence[Corpus]) -> None:
    for spec in (spec for corpus in corpora for spec in corpus.values()):
        if Path(spec).is_dir() and folder.resolve().is_relative_to(Path(spec).resolve()):
            raise ExperimentError(f"{folder} lies inside {spec}. Choose a folder outside it.")
    visible = folder.is_dir() and any(not path.name.startswith(".") for path in folder.iterdir())
    if folder.is_file() or (visible and not is_experiment(folder)):
        raise ExperimentError(
            f"{folder} holds something else, and is left alone. Choose a new or empty folder."
        )


def _split(pairing: Pairing, settings: TtsSettings, trains: bool) -> dict[str, Split]:
    verdicts: dict[str, bool] = {}

    def is_usable(clip: PairedClip) -> bool:
        if clip.id not in verdicts:
            verdicts[clip.id] = all(usable_audio(ref, settings.data) for ref in clip.audio.values())
        return verdicts[clip.id]

    clips = [clip for clip in pairing.clips if clip.speaker]
    # Splits that leave nothing to train on cannot be kept.
    official = not trains or any(map(is_for_training, clips))
    splits = {}
    for language in sorted({clip.language for clip in clips}):
        own = [clip for clip in clips if clip.language == language]
        if not trains and all(map(is_for_training, own)):
            own = [replace(clip, split="test") for clip in own]
        split = split_language(own, settings.data, is_usable, official)
        if split.method == "official" and settings.selection.split_shares:
            split = replace(split, method="drawn")
        splits[language] = split if trains else replace(split, train=[])
    for role, needed in (("test", True), ("train", trains)):
        if needed and not any(getattr(split, role) for split in splits.values()):
            raise ExperimentError(
                f"Of {len(pairing.clips):,} clips, none is left to {role} on. That takes several "
                "different sentences, and speakers with two or more readable clips "
                "(or data.own_context=true)."
            )
    return splits


def _assign_roles(clips: Sequence[PairedClip], splits: dict[str, Split]) -> list[PairedClip]:
    """In the corpus's order, which is the cheapest to read."""
    contexts = {clip.id: clip.context for split in splits.values() for clip in split.test}
    roles = dict.fromkeys(contexts.values(), "context") | dict.fromkeys(contexts, "test")
    roles |= {clip.id: "train" for split in splits.values() for clip in split.train}
    return [
        replace(c, split=roles[c.id], context=contexts.get(c.id)) for c in clips if c.id in roles
    ]


def _write_test_set(folder: Path, clips: Sequence[PairedClip], arms: Sequence[str]) -> None:
    """As files that another TTS can be given."""
    by_id, lines = {clip.id: clip for clip in clips}, []
    for clip in clips:
        if clip.context is None:
            continue
        line = {"id": clip.id, "file": clip.stem, "text": clip.text, "language": clip.language}
        for arm in arms:
            for kind, take in (("real", clip), ("contexts", by_id[clip.context])):
                audio = flac_bytes(*read_audio(take.audio[arm]))
                write_if_changed(folder / kind / arm / f"{clip.stem}.flac", audio)
            line[f"context_{arm}"] = f"contexts/{arm}/{clip.stem}.flac"
        lines.append(json.dumps(line, ensure_ascii=False) + "\n")
    write_if_changed(folder / "prompts.jsonl", "".join(lines).encode())


def _describe(split: Split, speakers: set[str | None]) -> dict[str, Any]:
    sentences = {clip.sentence for clip in split.train}
    return {
        "split": split.method,
        "train_clips": len(split.train),
        "test_clips": len(split.test),
        "test_speakers": len({clip.speaker for clip in split.test}),
        "of_trained_speakers": sum(clip.speaker in speakers for clip in split.test),
        "of_trained_sentences": sum(clip.sentence in sentences for clip in split.test),
        "own_context": sum(clip.context == clip.id for clip in split.test),
    }
