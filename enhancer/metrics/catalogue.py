"""Every metric that `score` offers: its name, its columns, and how it is loaded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from catalogs.audio.resample import resample
from configs.errors import SettingsError, import_extra
from configs.scoring import QUICK, ScoreSettings
from enhancer.judges.parts import Unscorable, check_length
from enhancer.metrics import intrusive

# Codecs pad the end of a clip. A larger difference in length means that the two are not aligned.
PADDING_SECONDS = 0.08


@dataclass(frozen=True)
class Sample:
    """What a metric is shown. The reference is at a rate of its own."""

    waveform: np.ndarray
    rate: int
    reference: tuple[np.ndarray, int] | None = None
    text: str | None = None
    language: str = "und"


Measure = Callable[[Sample], float | Sequence[float]]  # A value for each of the metric's columns.
Comparison = Callable[[np.ndarray, np.ndarray, int], float]


@dataclass(frozen=True)
class Metric:
    name: str
    title: str
    load: Callable[[ScoreSettings, str], Measure]  # Given the settings and a device.
    needs_reference: bool = False
    lower_is_better: bool = False
    more_columns: tuple[tuple[str, str], ...] = ()  # Each with its name and title.
    model: Callable[[ScoreSettings], str] | None = None  # Where the settings choose one.

    def columns(self, settings: ScoreSettings) -> dict[str, str]:
        """Titles by name. Another model makes another metric, so its name says which."""
        other = ""
        if self.model and self.model(settings) != self.model(ScoreSettings()):
            other = f"[{self.model(settings)}]"
        return {self.name + other: f"{self.title} {other}".strip(), **dict(self.more_columns)}


def choose_metrics(settings: ScoreSettings, has_reference: bool) -> list[Metric]:
    asked = settings.metrics
    for name in asked:
        if name in CATALOGUE and CATALOGUE[name].needs_reference and not has_reference:
            raise SettingsError(f"{name} compares with clean audio. Give it with --reference.")
    return [
        metric
        for name, metric in CATALOGUE.items()
        if name in asked or "all" in asked or ("quick" in asked and name in QUICK)
        if has_reference or not metric.needs_reference
    ]


def _alone(measure: Callable[[np.ndarray, int], Any]) -> Measure:
    def apply(sample: Sample) -> Any:
        check_length(sample.waveform, sample.rate, 0.1)
        if not sample.waveform.any():
            raise Unscorable("the clip is silent")
        return measure(sample.waveform, sample.rate)

    return apply


def _paired(compare: Comparison, aligned: bool = True) -> Measure:
    """At the reference's rate, so that a band which the clip lacks counts against it."""

    def apply(sample: Sample) -> float:
        assert sample.reference
        reference, rate = sample.reference
        estimate = resample(sample.waveform, sample.rate, rate)
        if aligned:
            if abs(len(reference) - len(estimate)) > PADDING_SECONDS * rate:
                raise Unscorable("the clip and its reference differ in length")
            reference, estimate = reference[: len(estimate)], estimate[: len(reference)]
        return compare(reference, estimate, rate)

    return apply


def _intrusive(compare: Comparison, library: str | None = None) -> Callable[..., Measure]:
    def load(*_: object) -> Measure:
        if library:
            import_extra(library, "score")
        return _paired(compare)

    return load


def _dnsmos(_: ScoreSettings, device: str) -> Measure:
    from enhancer.metrics.dnsmos import dnsmos

    def measure(waveform: np.ndarray, rate: int) -> Sequence[float]:
        scores = dnsmos(waveform, rate, device)
        return scores.overall, scores.signal, scores.background

    return _alone(measure)


def _vqscore(*_: object) -> Measure:
    from enhancer.inference.vqscore import load_vqscore

    return _alone(load_vqscore().score)


def _distill_mos(_: ScoreSettings, device: str) -> Measure:
    from enhancer.metrics.opinion import load_distill_mos

    return _alone(load_distill_mos(device))


def _nisqa(*_: object) -> Measure:
    from enhancer.metrics.opinion import load_nisqa

    return _alone(load_nisqa())


def _utmos(_: ScoreSettings, device: str) -> Measure:
    from enhancer.metrics.opinion import load_utmos

    return _alone(load_utmos(device))


def _speechbertscore(settings: ScoreSettings, device: str) -> Measure:
    from enhancer.metrics.content import SpeechBertScore

    compare = SpeechBertScore(settings.speechbert_model, settings.speechbert_layer, device)
    return _paired(compare, aligned=False)


def _lps(settings: ScoreSettings, device: str) -> Measure:
    from enhancer.metrics.content import PhonemeSimilarity

    return _paired(PhonemeSimilarity(settings.phoneme_model, device), aligned=False)


def _spksim(settings: ScoreSettings, device: str) -> Measure:
    from enhancer.judges.speakers.encoder import load_speaker_encoder

    embed = load_speaker_encoder(settings.speaker_model, device).embed
    return _paired(lambda a, b, rate: float(embed(a, rate) @ embed(b, rate)), aligned=False)


def _cacc(settings: ScoreSettings, device: str) -> Measure:
    from enhancer.judges.asr.recogniser import Recogniser
    from enhancer.judges.text.normalise import normalise
    from enhancer.metrics.error_rates import cer

    recogniser = Recogniser(settings.recogniser, device)

    def measure(sample: Sample) -> float:
        if not sample.text or not normalise(sample.text):
            raise Unscorable("there is no transcript")
        if sample.language != "und" and not recogniser.knows(sample.language):
            raise Unscorable(f"the recogniser does not know the language {sample.language}")
        (heard,) = recogniser.read([(sample.waveform, sample.rate)], sample.language, exact=True)
        return 100 * (1 - cer(sample.text, heard.text, heard.language))

    return measure


_DNSMOS_PARTS = (("dnsmos_signal", "DNSMOS signal"), ("dnsmos_background", "DNSMOS background"))
CATALOGUE = {
    metric.name: metric
    for metric in (
        Metric("dnsmos", "DNSMOS", _dnsmos, more_columns=_DNSMOS_PARTS),
        Metric("vqscore", "VQScore", _vqscore),
        Metric("distill_mos", "Distill-MOS", _distill_mos),
        Metric("nisqa", "NISQA", _nisqa),
        Metric("utmos", "UTMOS", _utmos),
        Metric("pesq", "PESQ", _intrusive(intrusive.pesq_wb, "pesq"), True),
        Metric("estoi", "ESTOI", _intrusive(intrusive.estoi, "pystoi"), True),
        Metric("sdr", "SDR, dB", _intrusive(intrusive.sdr), True),
        Metric("si_sdr", "SI-SDR, dB", _intrusive(intrusive.si_sdr), True),
        Metric("mcd", "MCD, dB", _intrusive(intrusive.mcd), True, lower_is_better=True),
        Metric("lsd", "LSD, dB", _intrusive(intrusive.lsd), True, lower_is_better=True),
        Metric(
            "speechbertscore",
            "SpeechBERTScore",
            _speechbertscore,
            True,
            model=lambda settings: f"{settings.speechbert_model}:{settings.speechbert_layer}",
        ),
        Metric("lps", "LPS", _lps, True, model=lambda settings: settings.phoneme_model),
        Metric("spksim", "SpkSim", _spksim, True, model=lambda settings: settings.speaker_model),
        Metric("cacc", "CAcc, %", _cacc, model=lambda settings: settings.recogniser.model),
    )
}
