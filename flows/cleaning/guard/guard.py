"""Compare each clip before and after enhancement, and keep the original where it hurt."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from catalogs.hash_sampling import hash_fraction
from configs.guard import GuardSettings
from enhancer.inference.devices import resolve_device
from enhancer.inference.vqscore import load_vqscore
from enhancer.judges import vad
from enhancer.judges.asr.recogniser import Recogniser
from enhancer.judges.pretrained import ModelUnavailable
from enhancer.judges.speakers.encoder import load_speaker_encoder
from enhancer.metrics.dnsmos import dnsmos
from flows.cleaning.guard.pair import ABSTAINED, SKIPPED, Finding, Pair, Scores, Verdict
from flows.cleaning.guard.signal import Changes, measure_changes
from flows.cleaning.guard.words import check_words

__all__ = ["Guard", "Pair", "Verdict"]

SHORTEST_SCORED = 0.1  # Seconds.
SHORTEST_RANKED = 0.8  # On a lone word, VQScore often puts a noisy copy above the clean one.
# With fewer seconds of speech, or less of it over the noise, an embedding is not of the speaker.
SHORTEST_VOICE, CLEAR_VOICE = 1.5, 0.5
LENIENCE = 0.9  # Taking a room away moves an embedding too.


@dataclass
class _Review:
    pair: Pair
    findings: dict[str, Finding]
    before: Scores
    after: Scores
    speech_in_doubt: np.ndarray | None = None  # The VAD's output, where Whisper is to listen.

    @property
    def reason(self) -> str | None:
        return next((finding.reason for finding in self.findings.values() if finding.reason), None)


class Guard:
    def __init__(
        self, settings: GuardSettings, device: str = "auto", dnsmos_on_all: bool = False
    ) -> None:
        """Loads what the checks need, so that a missing model stops a run at its start."""
        self.settings, self._dnsmos_on_all = settings, dnsmos_on_all
        self._device = str(resolve_device(device))
        self._speakers = None
        if settings.mode != "off" and settings.speaker_model:
            self._speakers = load_speaker_encoder(settings.speaker_model, device)
        if settings.mode == "full":
            try:
                _ = self.recogniser
            except ModelUnavailable as error:
                raise ModelUnavailable(
                    f"{error}\nThe guard checks words with it. To do without, use --guard signal."
                ) from error

    @functools.cached_property
    def recogniser(self) -> Recogniser:
        return Recogniser(self.settings.recogniser, self._device)

    def review(self, pairs: Sequence[Pair]) -> list[Verdict]:
        """Give it some minutes of audio at once, so that Whisper's windows are full."""
        reviews = [self._review_signal(pair) for pair in pairs]
        doubted = [(r, r.speech_in_doubt) for r in reviews if r.speech_in_doubt is not None]
        if doubted:
            some, speech = zip(*doubted, strict=True)
            findings = check_words(self.recogniser, [r.pair for r in some], speech, self.settings)
            for review, finding in zip(some, findings, strict=True):
                review.findings["words"] = finding
        return [self._verdict(review) for review in reviews]

    def scores(self, pair: Pair, waveform: np.ndarray, rate: int) -> Scores:
        """Of any version of the pair's audio."""
        return {
            "vqscore": _vqscore(waveform, rate),
            "dnsmos": self._dnsmos(pair, waveform, rate),
        }

    def _review_signal(self, pair: Pair) -> _Review:
        before = self.scores(pair, pair.original, pair.rate)
        peak, new_peak = (np.abs(x).max(initial=0) for x in (pair.original, pair.enhanced))
        intact = pair.enhanced.shape == pair.original.shape and new_peak <= 1e4 * max(peak, 1)
        broken = "bad_samples: the enhancer's output is not finite, blew up or changed length"
        review = _Review(pair, {"samples": Finding.of(not intact, broken)}, before, before)
        if intact and not peak and self.settings.mode != "off":
            review.findings["speech"] = Finding("failed", "no_speech: the clip is silent")
            return review
        if not intact or np.array_equal(pair.original, pair.enhanced):
            return review
        review.after = {"vqscore": _vqscore(pair.enhanced, pair.rate)}
        if self.settings.mode == "off":
            return review
        speech = vad.speech_probabilities(pair.original, pair.rate)
        changes = measure_changes(pair.original, pair.enhanced, pair.rate, speech)
        if changes is None:
            # It may be laughter or a whisper, and nothing could show that it survived.
            review.findings["speech"] = Finding("failed", "no_speech: none was found to compare")
            return review
        review.findings |= self._check_changes(changes)
        review.findings["quality"] = self._check_quality(review)
        if self._speakers:
            review.findings["speaker"] = (
                SKIPPED if review.reason else self._check_voice(pair, speech, changes.clarity)
            )
        if self.settings.mode == "full":
            review.findings["words"] = SKIPPED
            if not review.reason and changes.altered >= self.settings.doubt:
                review.speech_in_doubt = speech
        return review

    def _check_changes(self, changes: Changes) -> dict[str, Finding]:
        return {
            "speech": Finding.of(
                changes.missing > self.settings.max_missing,
                f"speech_missing: {changes.missing:.2f} s near {changes.missing_at:.1f} s",
            ),
            "laughter": Finding.of(
                changes.silenced > self.settings.max_silenced,
                f"laughter_missing: {changes.silenced:.2f} s of a loud, pitched sound was removed",
            ),
            "spectrum": Finding.of(
                changes.dulling > self.settings.max_dulling,
                f"muffled: {changes.dulling:.0f} dB lost above {changes.dulling_above} Hz",
            ),
            "content": Finding.of(
                changes.added > self.settings.max_added,
                f"sound_added: near {changes.added_at:.1f} s is sound that the original lacks",
            ),
        }

    def _check_quality(self, review: _Review) -> Finding:
        before, after = review.before["vqscore"], review.after["vqscore"]
        if before is None or after is None or review.pair.seconds < SHORTEST_RANKED:
            return ABSTAINED
        return Finding.of(
            before - after > self.settings.max_quality_fall,
            f"quality_fell: VQScore went from {before:.3f} to {after:.3f}",
        )

    def _check_voice(self, pair: Pair, speech: np.ndarray, clarity: float) -> Finding:
        assert self._speakers is not None
        seconds = vad.seconds_of_speech(speech)
        if seconds < SHORTEST_VOICE or clarity < CLEAR_VOICE or not pair.enhanced.any():
            return ABSTAINED
        before, after = (
            self._speakers.embed(waveform, pair.rate, speech)
            for waveform in (pair.original, pair.enhanced)
        )
        return Finding.of(
            before @ after < (self.settings.min_similarity or LENIENCE * self._speakers.threshold),
            f"voice_changed: speaker similarity is {before @ after:.2f}",
        )

    def _verdict(self, review: _Review) -> Verdict:
        pair, after = review.pair, review.before if review.reason else review.after
        if "dnsmos" not in after:  # It is dear, so it waits until the verdict is sure.
            after["dnsmos"] = self._dnsmos(pair, pair.enhanced, pair.rate)
        checks = {name: finding.status for name, finding in review.findings.items()}
        return Verdict(review.reason, checks, review.before, after)

    def _dnsmos(self, pair: Pair, waveform: np.ndarray, rate: int) -> float | None:
        """The sample goes by id, so that it is the same in every run, and by length, so that its
        cost for an hour of audio is fixed."""
        chance = pair.seconds * self.settings.dnsmos_per_hour / 3600
        sampled = self._dnsmos_on_all or hash_fraction(pair.id) < chance
        if not (sampled and _is_scorable(waveform, rate)):
            return None
        return dnsmos(waveform, rate, self._device).overall


def _vqscore(waveform: np.ndarray, rate: int) -> float | None:
    return load_vqscore().score(waveform, rate) if _is_scorable(waveform, rate) else None


def _is_scorable(waveform: np.ndarray, rate: int) -> bool:
    return len(waveform) >= SHORTEST_SCORED * rate and bool(waveform.any())
