"""Finding each clip in every version of a corpus."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from catalogs.audio.storage import without_secrets
from catalogs.clip import Clip
from catalogs.sources.recognise import open_source
from catalogs.store.disclosure import without_folders
from catalogs.store.folder import OutputFolder
from catalogs.store.reader import open_output
from catalogs.store.run_file import read_run
from configs.sources import SourceSettings
from configs.tts import TtsSettings
from tts_eval.clips import ENHANCED, ORIGINAL, PairedClip
from tts_eval.data.choosing import choose
from tts_eval.files import ExperimentError

Corpus = Mapping[str, str]  # The SOURCE of each arm.

LONGEST_TEXT = 1_500  # Bytes.
# How `clean` names a piece that it cut, and that piece's source.
_PIECE = re.compile(r"(.*)_\d{8}(?:-[0-9a-f]{8})?", re.DOTALL)
_CUT = re.compile(r"#t=([\d.]+),([\d.]+)$")


@dataclass
class Pairing:
    clips: list[PairedClip] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)  # By reason.
    corpora: list[dict[str, Any]] = field(default_factory=list)  # Fit to publish.


def pair_corpora(corpora: Sequence[Corpus], settings: TtsSettings) -> Pairing:
    """The clips that every arm has. With several corpora, ids and speakers are numbered."""
    pairing = Pairing()
    for number, corpus in enumerate(corpora, 1):
        prefix, before = f"{number}-" * (len(corpora) > 1), len(pairing.clips)
        for clip in _pair(corpus, settings, pairing):
            speaker = clip.speaker and prefix + clip.speaker
            pairing.clips.append(replace(clip, id=prefix + clip.id, speaker=speaker))
        if len(pairing.clips) == before:
            reasons = ", ".join(f"{n:,} {why}" for why, n in pairing.left_out.most_common(3))
            named = " and ".join(map(without_secrets, corpus.values()))
            raise ExperimentError(
                f"No clip of {named} can be used ({reasons}). "
                "Give a corpus with text, and what `speechwash clean` made of it."
            )
    return pairing


def _pair(corpus: Corpus, settings: TtsSettings, pairing: Pairing) -> Iterator[PairedClip]:
    whole = settings.source.model_copy(update={"limit": None, "revision": None})
    versions = {
        arm: {clip.id: clip for clip in open_source(spec, whole).clips()}
        for arm, spec in corpus.items()
        if arm != ORIGINAL
    }
    run = _record_of_cleaning(corpus[ENHANCED]) if ENHANCED in corpus else None
    labels = {}
    if run:
        chosen = choose(corpus[ENHANCED], versions[ENHANCED], settings.selection)
        versions[ENHANCED], labels = chosen.clips, chosen.labels
        pairing.left_out += chosen.left_out
    elif settings.selection.choices():
        raise ExperimentError("Only the clips of an output of `clean` can be selected among.")
    source = open_source(corpus[ORIGINAL], _as_cleaned(run) if run else settings.source)
    about = {"name": source.provenance.name, "revision": source.provenance.revision}
    pairing.corpora.append(about | {"enhancer": run and without_folders(run["model"])})
    listed = _until_found(source.clips(), versions[ENHANCED]) if run else source.clips()
    originals = {clip.id: clip for clip in listed}
    leading = versions.get(ENHANCED, originals)
    found = set()
    for clip in leading.values():
        takes = {
            arm: _find(clip, clips) for arm, clips in ({ORIGINAL: originals} | versions).items()
        }
        present = {arm: take for arm, take in takes.items() if take}
        found.add(present.get(ORIGINAL, clip).id)
        if reason := _fault(list(takes.values()), settings):
            pairing.left_out[reason] += 1
            continue
        # Cleaning may have transcribed the clip, and named its speaker and language.
        original = present[ORIGINAL]
        paired = PairedClip(
            id=clip.id,
            text=" ".join((clip.text or original.text or "").split()),
            language=original.language if clip.language == "und" else clip.language,
            speaker=clip.speaker or original.speaker,
            split=original.split if clip.split == "train" else clip.split,
            audio={arm: take.audio for arm, take in present.items()},
        )
        paired = replace(paired, **labels.get(clip.id, {}))
        if not paired.sentence:
            pairing.left_out["without text"] += 1
        elif len(paired.text.encode()) > LONGEST_TEXT:
            pairing.left_out["too long"] += 1
        else:
            yield paired
    if run:
        dropped = sum(file["rows"] for file in run["files"]["dropped"])
        pairing.left_out += Counter({"dropped in cleaning": dropped})
    else:
        pairing.left_out += Counter({"not in every arm": len(originals.keys() - found)})


def _record_of_cleaning(spec: str) -> dict[str, Any] | None:
    if spec.startswith("hf:") or read_run(OutputFolder(spec)) is None:
        return None
    return open_output(spec).run


def _as_cleaned(run: Mapping[str, Any]) -> SourceSettings:
    """The same columns, languages and Hub revision, and so the same ids and audio."""
    recorded = run["settings"].get("source", {})
    chosen = recorded | {"revision": run["source"]["revision"]}
    # An output may have grown over several runs, of which only the last is recorded.
    for choice in ("language", "split"):
        held = sorted({file[choice] for file in run["files"]["data"]})
        if recorded.get(choice) and len(held) > len(recorded[choice].split(",")):
            chosen[choice] = held
    return SourceSettings.model_validate(chosen)


def _until_found(clips: Iterator[Clip], wanted: Mapping[str, Clip]) -> Iterator[Clip]:
    """Perhaps only the start of the corpus was cleaned, and listing the rest takes hours."""
    missing = set(wanted)
    pieces = defaultdict(list)
    for clip in wanted.values():
        if (piece := _PIECE.fullmatch(clip.id)) and _CUT.search(clip.source):
            pieces[piece[1]].append(clip.id)
    for clip in clips:
        yield clip
        missing.difference_update([clip.id], pieces.get(clip.id, ()))
        if not missing:
            return


def _find(clip: Clip, others: Mapping[str, Clip]) -> Clip | None:
    """The same clip in another version or, if it is a piece, the same span of its recording."""
    if clip.id in others:
        return others[clip.id]
    piece, cut = _PIECE.fullmatch(clip.id), _CUT.search(clip.source)
    whole = others.get(piece[1]) if piece else None
    if whole is None or cut is None:
        return None
    start, end = map(float, cut.groups())
    span = replace(whole.audio, offset=start, duration=end - start)
    return replace(whole, audio=span, text=None, stated_duration=end - start)


def _fault(takes: Sequence[Clip | None], settings: TtsSettings) -> str | None:
    present = [take for take in takes if take]
    if len(present) < len(takes):
        return "not in every arm"
    if any(take.problem for take in present):
        return "unreadable"
    if len({tuple(take.text.split()) for take in present if take.text}) > 1:
        return "with another text in another arm"
    if any((take.stated_duration or 0) > settings.data.max_seconds for take in present):
        return "too long"
    return None
