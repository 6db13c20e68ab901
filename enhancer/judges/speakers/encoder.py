"""Who is speaking, as a unit vector. The cosine between two is their speaker similarity."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from catalogs.audio.resample import resample
from catalogs.clip import Seconds
from configs.errors import MissingExtraError, import_extra
from configs.judges import DEFAULT_SPEAKER_MODEL
from enhancer.judges import vad
from enhancer.judges.parts import Unscorable
from enhancer.judges.pretrained import (
    ModelUnavailable,
    fetch_pretrained,
    load_transformer,
    open_onnx,
    package_file,
)

if TYPE_CHECKING:
    import torch

Network = Callable[[np.ndarray], np.ndarray]  # From 16 kHz audio to a vector.

RATE = vad.RATE
SHORTEST, LONGEST = int(1.6 * RATE), 30 * RATE  # Less is repeated; more adds nothing.
USUAL_CLIP: Seconds = 4.0  # Of speech. The thresholds are for two such clips.
LEVEL = 10 ** (-26 / 20)
WESPEAKER = "Wespeaker/wespeaker-voxceleb-resnet34-LM", "f0c48c298fd835726c27956a5d617bad7115627e"
TITANET = "nvidia/speakerverification_en_titanet_large", None
# 3D-Speaker's CAM++ for Chinese and English, as sherpa-onnx exports it.
CAMPPLUS = "csukuangfj/speaker-embedding-models", "0743f301363dec56491a490f6d6cbc9d67f9a3bf"
CAMPPLUS_FILE = "3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx"
_ON_THE_HUB = {
    "campplus": (CAMPPLUS, CAMPPLUS_FILE),
    "wespeaker": (WESPEAKER, "*.onnx"),
    "titanet": (TITANET, "*.nemo"),
}


@dataclass(frozen=True)
class Scale:
    """What a model's cosines mean."""

    threshold: float  # Above it, two clips are seldom of different speakers.
    strangers: float  # What two different speakers usually get.
    blur: Seconds  # With this much speech, an embedding is half voice and half chance.
    in_recording: float  # The threshold where two voices share a microphone and a room.

    def sharpness(self, seconds: ArrayLike) -> np.ndarray:
        """The cosine between an embedding of so much speech and that of a great deal."""
        return np.sqrt(np.divide(seconds, np.add(seconds, self.blur)))

    def allowance(self, seconds: ArrayLike) -> np.ndarray:
        """The factor by which such an embedding's cosines become those of a usual clip."""
        return self.sharpness(USUAL_CLIP) / self.sharpness(seconds)

    def between(self, share: float) -> float:
        """The cosine that lies this far along the way from `strangers` to `threshold`."""
        return self.strangers + share * (self.threshold - self.strangers)


@dataclass(frozen=True)
class SpeakerEncoder:
    name: str
    scale: Scale
    network: Network

    @property
    def threshold(self) -> float:
        return self.scale.threshold

    def embed(
        self, waveform: np.ndarray, rate: int, speech: np.ndarray | None = None
    ) -> np.ndarray:
        """Pauses are left out. `speech` is the VAD's output, if the caller has it already."""
        audio = resample(waveform, rate, RATE)
        if not audio.any() or not np.isfinite(audio).all():
            raise Unscorable("the clip is silent or not finite")
        speech = vad.speech_probabilities(audio, RATE) if speech is None else speech
        spoken = [
            audio[int(max(0, start - 0.05) * RATE) : int((end + 0.05) * RATE)]
            for start, end in vad.speech_spans(speech, min_pause=0.2)
        ]
        audio = np.concatenate(spoken) if any(part.any() for part in spoken) else audio
        return self.embed_speech(np.resize(audio, np.clip(len(audio), SHORTEST, LONGEST)))

    def embed_for_naming(self, waveform: np.ndarray, rate: int) -> np.ndarray:
        """Lengthened where there is little speech, so that one threshold fits all clips."""
        speech = vad.speech_probabilities(waveform, rate)
        seconds = np.clip(vad.seconds_of_speech(speech), 0.5, LONGEST / RATE)
        return self.embed(waveform, rate, speech) * np.float32(self.scale.allowance(seconds))

    def embed_speech(self, audio: np.ndarray) -> np.ndarray:
        """All of it, at 16 kHz."""
        vector = self.network(audio * np.float32(LEVEL / max(np.sqrt(np.mean(audio**2)), 1e-9)))
        return (vector / np.linalg.norm(vector)).astype(np.float32)


def load_speaker_encoder(name: str = DEFAULT_SPEAKER_MODEL, device: str = "auto") -> SpeakerEncoder:
    """campplus, resemblyzer, wespeaker, titanet, a file, or a transformers x-vector model."""
    from enhancer.inference.devices import resolve_device

    path, place = fetch_speaker_model(name), resolve_device(device)
    if name == "resemblyzer":
        return SpeakerEncoder(name, Scale(0.75, 0.55, 0.6, 0.81), _resemblyzer(path, place))
    if path.suffix == ".onnx":
        return SpeakerEncoder(name, *_on_filterbanks(path))
    if path.suffix == ".nemo":
        return SpeakerEncoder(name, Scale(0.4, 0.1, 1.0, 0.49), _titanet(path, place))
    return SpeakerEncoder(name, Scale(0.86, 0.6, 0.2, 0.94), _x_vector(path, place))


def fetch_speaker_model(name: str) -> Path:
    """Its file, or the folder of a transformers model."""
    if name == "resemblyzer":
        if path := package_file("resemblyzer", "pretrained.pt"):
            return path
        raise MissingExtraError(
            "The speaker model resemblyzer is not installed. Install the speakers extra: "
            'pip install ".[speakers]" in the speechwash checkout, or choose campplus.'
        )
    if name in _ON_THE_HUB:
        release, pattern = _ON_THE_HUB[name]
        return min(fetch_pretrained(*release, weights=[pattern]).glob(pattern))
    if not name.endswith((".onnx", ".nemo")):
        return fetch_pretrained(name)
    if not (path := Path(name).expanduser()).is_file():
        raise ModelUnavailable(f"The speaker model {name} does not exist.")
    return path


def _resemblyzer(path: Path, device: "torch.device") -> Network:
    """The makers' weights, without importing their package, which needs pkg_resources."""
    import torch
    from transformers.audio_utils import mel_filter_bank

    lstm, linear = torch.nn.LSTM(40, 256, 3, batch_first=True), torch.nn.Linear(256, 256)
    layers = torch.nn.ModuleDict({"lstm": lstm, "linear": linear}).to(device)
    weights = torch.load(path, map_location="cpu", weights_only=True)["model_state"]
    layers.load_state_dict({key: weights[key] for key in layers.state_dict()})
    bank = mel_filter_bank(201, 40, 0, RATE / 2, RATE, norm="slaney", mel_scale="slaney")
    filters = torch.tensor(bank, dtype=torch.float32, device=device)
    window = torch.hann_window(400, device=device)

    @torch.inference_mode()
    def embed(audio: np.ndarray) -> np.ndarray:
        samples = torch.from_numpy(np.resize(audio, max(len(audio), SHORTEST))).to(device)
        spectrum = torch.stft(samples, 400, 160, 400, window, True, "constant", return_complex=True)
        mel = spectrum.abs().T ** 2 @ filters
        # It was trained on 1.6 s at a time: average such parts, half overlapping.
        starts = np.linspace(0, len(mel) - 160, max(1, round(len(mel) / 80) - 1)).astype(int)
        _, (hidden, _) = lstm(torch.stack([mel[start : start + 160] for start in starts]))
        return torch.nn.functional.normalize(linear(hidden[-1]).relu()).mean(0).cpu().numpy()

    return embed


def _on_filterbanks(path: Path) -> tuple[Scale, Network]:
    """WeSpeaker's and 3D-Speaker's graphs, which their makers give inputs of different names."""
    session = open_onnx(path)
    name = session.get_inputs()[0].name
    if name not in ("feats", "x") or session.get_inputs()[0].shape[2:] != [80]:
        raise ModelUnavailable(f"{path} is not a speaker model of WeSpeaker or 3D-Speaker.")
    if name == "feats":
        scale, full_scale, window = Scale(0.4, 0.1, 1.0, 0.49), 32768, np.hamming(400)
    else:  # Kaldi's own window.
        scale, full_scale, window = Scale(0.5, 0.1, 1.7, 0.555), 1, np.hanning(400) ** 0.85

    def embed(audio: np.ndarray) -> np.ndarray:
        features = kaldi_filterbank(audio * full_scale, window)
        return session.run(None, {name: (features - features.mean(0))[None]})[0][0]

    return scale, embed


def kaldi_filterbank(audio: np.ndarray, window: np.ndarray) -> np.ndarray:
    """[frames, 80], with Kaldi's defaults and no dither."""
    from transformers.audio_utils import mel_filter_bank, spectrogram

    bank = mel_filter_bank(257, 80, 20, RATE / 2, RATE, None, "kaldi", True)
    return spectrogram(
        audio,
        window,
        frame_length=400,
        hop_length=160,
        fft_length=512,
        power=2.0,
        center=False,
        preemphasis=0.97,
        mel_filters=bank,
        mel_floor=float(np.finfo(np.float32).eps),
        log_mel="log",
        remove_dc_offset=True,
    ).T


def _titanet(path: Path, device: "torch.device") -> Network:
    models = import_extra("nemo.collections.asr.models", "tts")
    model = models.EncDecSpeakerLabelModel.restore_from(str(path), map_location=device).eval()
    return lambda audio: model.infer_segment(audio)[0][0].detach().cpu().numpy()


def _x_vector(folder: Path, device: "torch.device") -> Network:
    import torch

    features = load_transformer("AutoFeatureExtractor", folder)
    model = load_transformer("AutoModelForAudioXVector", folder).to(device)

    @torch.inference_mode()
    def embed(audio: np.ndarray) -> np.ndarray:
        inputs = features(audio, sampling_rate=RATE, return_tensors="pt").input_values
        return model(inputs.to(device)).embeddings[0].cpu().numpy()

    return embed
