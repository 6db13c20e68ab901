"""Compare each clip before and after enhancement, and keep the original where it hurt."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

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
from flows.cleaning.guard.judge import Judgement, load_judge
from flows.cleaning.guard.mending import mend
from flows.cleaning.guard.pair import (
    ABSTAINED,
    MENDED,
    SKIPPED,
    Finding,
    Mended,
    Pair,
    Scores,
    Verdict,
)
from flows.cleaning.guard.spectra import Spectra, clarity, features
from flows.cleaning.guard.words import check_words

__all__ = ["Guard", "Pair", "Verdict"]

SHORTEST_SCORED, SHORTEST_SPEECH = 0.1, 0.09  # Seconds.
SHORTEST_RANKED = 1.0  # On a lone word, VQScore often puts a noisy copy above the clean one.
# With fewer seconds of speech, or less of it over the noise, an embedding is not of the speaker.
SHORTEST_VOICE, CLEAR_VOICE = 1.5, 0.5
LENIENCE = 0.9  # Taking a room away moves an embedding too.
# Each kind of harm that the judge measures, with its check and its reason.
CHECKS = {
    "missing": ("speech", "speech_missing: {:.2f} s"),
    "silenced": ("laughter", "laughter_missing: {:.2f} s"),
    "dulling": ("spectrum", "muffled: {:.0f} dB of treble lost"),
    "added": ("content", "sound_added: {:.0%} of a word is not in the original"),
}
CAUSES = ("content", "spectrum")  # Where these fail, speech is missing as a result.


def limits_of(settings: GuardSettings) -> dict[str, float]:
    return {kind: getattr(settings, f"max_{kind}") for kind in CHECKS}


@dataclass
class _Review:
    pair: Pair
    findings: dict[str, Finding]
    before: Scores
    after: Scores
    speech_in_doubt: np.ndarray | None = None  # The VAD's output, where Whisper is to listen.
    mended: Mended | None = None

    @property
    def reason(self) -> str | None:
        failed = (name for name, finding in self.findings.items() if finding.reason)
        check = min(failed, key=lambda name: name not in CAUSES, default=None)
        return self.findings[check].reason if check else None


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
        """Give it some minutes of audio at once, so that Whisper decodes many clips together."""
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
        if not (
            _has_speech(speech) or _has_speech(vad.speech_probabilities(pair.enhanced, pair.rate))
        ):
            # It may be laughter or a whisper, and nothing could show that it survived.
            review.findings["speech"] = Finding("failed", "no_speech: none was found to compare")
            return review
        original = Spectra.of(pair.original, pair.rate)
        judgement = self._judge_and_mend(review, original, speech)
        review.findings["quality"] = self._check_quality(review)
        if self._speakers:
            review.findings["speaker"] = (
                SKIPPED if review.reason else self._check_voice(review.pair, original, speech)
            )
        if self.settings.mode == "full":
            review.findings["words"] = SKIPPED
            if not review.reason and self._doubt(judgement) >= self.settings.doubt:
                review.speech_in_doubt = speech
        return review

    def _judge_and_mend(self, review: _Review, original: Spectra, speech: np.ndarray) -> Judgement:
        """A mended take stands in for the enhancer's only if the judge then passes it."""
        pair, judge = review.pair, load_judge()
        enhanced = Spectra.of(pair.enhanced, pair.rate)
        judgement = judge(features(original, enhanced, speech))
        review.findings |= self._check_harms(judgement)
        if not review.reason or review.findings["spectrum"].reason:
            return judgement
        takes, longest = (pair.original, pair.enhanced), self.settings.max_mended
        if mended := mend(takes, (original, enhanced), pair.rate, judgement.chances, longest):
            second = judge(features(original, Spectra.of(mended.waveform, pair.rate), speech))
            if not any(finding.reason for finding in self._check_harms(second).values()):
                review.findings |= {name: MENDED for name, f in review.findings.items() if f.reason}
                review.pair, review.mended = replace(pair, enhanced=mended.waveform), mended
                review.after = {"vqscore": _vqscore(mended.waveform, pair.rate)}
                return second
        return judgement

    def _check_harms(self, judgement: Judgement) -> dict[str, Finding]:
        findings = {}
        for kind, limit in limits_of(self.settings).items():
            (check, reason), harm = CHECKS[kind], judgement.harms[kind]
            where = f"{reason.format(harm.amount)} near {harm.at:.1f} s"
            findings[check] = Finding.of(harm.amount > limit, where)
        return findings

    def _doubt(self, judgement: Judgement) -> float:
        """How near words came to being lost or changed, as a share of the limit."""
        limits = limits_of(self.settings)
        return max(judgement.harms[kind].amount / limits[kind] for kind in ("missing", "added"))

    def _check_quality(self, review: _Review) -> Finding:
        before, after = review.before["vqscore"], review.after["vqscore"]
        if before is None or after is None or review.pair.seconds < SHORTEST_RANKED:
            return ABSTAINED
        return Finding.of(
            before - after > self.settings.max_quality_fall,
            f"quality_fell: VQScore went from {before:.3f} to {after:.3f}",
        )

    def _check_voice(self, pair: Pair, original: Spectra, speech: np.ndarray) -> Finding:
        assert self._speakers is not None
        seconds = vad.seconds_of_speech(speech)
        if (
            seconds < SHORTEST_VOICE
            or clarity(original, speech) < CLEAR_VOICE
            or not pair.enhanced.any()
        ):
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
        mended = None if review.reason else review.mended
        return Verdict(review.reason, checks, review.before, after, mended)

    def _dnsmos(self, pair: Pair, waveform: np.ndarray, rate: int) -> float | None:
        """The sample goes by id, so that it is the same in every run, and by length, so that its
        cost for an hour of audio is fixed."""
        chance = pair.seconds * self.settings.dnsmos_per_hour / 3600
        sampled = self._dnsmos_on_all or hash_fraction(pair.id) < chance
        if not (sampled and _is_scorable(waveform, rate)):
            return None
        return dnsmos(waveform, rate, self._device).overall


def _has_speech(probabilities: np.ndarray) -> bool:
    return vad.seconds_of_speech(probabilities) >= SHORTEST_SPEECH


def _vqscore(waveform: np.ndarray, rate: int) -> float | None:
    return load_vqscore().score(waveform, rate) if _is_scorable(waveform, rate) else None


def _is_scorable(waveform: np.ndarray, rate: int) -> bool:
    return len(waveform) >= SHORTEST_SCORED * rate and bool(waveform.any())
