"""Who is speaking, as a unit vector. The cosine between two is their speaker similarity."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from catalogs.audio.resample import resample
from configs.errors import MissingExtraError, import_extra
from configs.judges import DEFAULT_SPEAKER_MODEL
from enhancer.judges import vad
from enhancer.judges.parts import Unscorable
from enhancer.judges.pretrained import (
    ModelUnavailable,
    fetch_pretrained,
    load_transformer,
    package_file,
)

if TYPE_CHECKING:
    import torch

Network = Callable[[np.ndarray], np.ndarray]  # From 16 kHz audio to a vector.

RATE = vad.RATE
SHORTEST, LONGEST = int(1.6 * RATE), 30 * RATE  # Less is repeated; more adds nothing.
LEVEL = 10 ** (-26 / 20)
WESPEAKER = "Wespeaker/wespeaker-voxceleb-resnet34-LM", "f0c48c298fd835726c27956a5d617bad7115627e"
TITANET = "nvidia/speakerverification_en_titanet_large", None


@dataclass(frozen=True)
class SpeakerEncoder:
    name: str
    threshold: float  # The cosine above which two clips are seldom of different speakers.
    network: Network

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
        audio = np.resize(audio, np.clip(len(audio), SHORTEST, LONGEST))
        vector = self.network(audio * np.float32(LEVEL / max(np.sqrt(np.mean(audio**2)), 1e-9)))
        return (vector / np.linalg.norm(vector)).astype(np.float32)


def load_speaker_encoder(name: str = DEFAULT_SPEAKER_MODEL, device: str = "auto") -> SpeakerEncoder:
    """resemblyzer, wespeaker, titanet, a file of either, or a transformers x-vector model."""
    from enhancer.inference.devices import resolve_device

    place = resolve_device(device)
    if name == "resemblyzer":
        return SpeakerEncoder(name, 0.75, _resemblyzer(place))
    if name == "wespeaker" or name.endswith(".onnx"):
        return SpeakerEncoder(name, 0.4, _wespeaker(_find_file(name, WESPEAKER, ".onnx")))
    if name == "titanet" or name.endswith(".nemo"):
        return SpeakerEncoder(name, 0.4, _titanet(_find_file(name, TITANET, ".nemo"), place))
    return SpeakerEncoder(name, 0.86, _x_vector(fetch_pretrained(name), place))


def _find_file(name: str, release: tuple[str, str | None], suffix: str) -> Path:
    if not name.endswith(suffix):
        return min(fetch_pretrained(*release, weights=[f"*{suffix}"]).glob(f"*{suffix}"))
    if not Path(name).is_file():
        raise ModelUnavailable(f"The speaker model {name} does not exist.")
    return Path(name)


def _resemblyzer(device: "torch.device") -> Network:
    """The makers' weights, without importing their package, which needs pkg_resources."""
    import torch
    from transformers.audio_utils import mel_filter_bank

    path = package_file("resemblyzer", "pretrained.pt")
    if path is None:
        raise MissingExtraError(
            "The speaker model resemblyzer is not installed. Install the speakers extra: "
            'pip install ".[speakers]" in the speechwash checkout, or choose wespeaker.'
        )
    lstm, linear = torch.nn.LSTM(40, 256, 3, batch_first=True), torch.nn.Linear(256, 256)
    layers = torch.nn.ModuleDict({"lstm": lstm, "linear": linear}).to(device)
    weights = torch.load(path, map_location="cpu", weights_only=True)["model_state"]
    layers.load_state_dict({key: weights[key] for key in layers.state_dict()})
    bank = mel_filter_bank(201, 40, 0, RATE / 2, RATE, norm="slaney", mel_scale="slaney")
    filters = torch.tensor(bank, dtype=torch.float32, device=device)
    window = torch.hann_window(400, device=device)

    @torch.inference_mode()
    def embed(audio: np.ndarray) -> np.ndarray:
        samples = torch.from_numpy(audio).to(device)
        spectrum = torch.stft(samples, 400, 160, 400, window, True, "constant", return_complex=True)
        mel = spectrum.abs().T ** 2 @ filters
        # It was trained on 1.6 s at a time: average such parts, half overlapping.
        starts = np.linspace(0, len(mel) - 160, max(1, round(len(mel) / 80) - 1)).astype(int)
        _, (hidden, _) = lstm(torch.stack([mel[start : start + 160] for start in starts]))
        return torch.nn.functional.normalize(linear(hidden[-1]).relu()).mean(0).cpu().numpy()

    return embed


def _wespeaker(path: Path) -> Network:
    import onnxruntime
    import torch

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])

    def embed(audio: np.ndarray) -> np.ndarray:
        features = kaldi_filterbank(audio * 32768)
        return session.run(["embs"], {"feats": (features - features.mean(0))[None]})[0][0]

    return embed


def kaldi_filterbank(audio: np.ndarray) -> np.ndarray:
    """[frames, 80], as WeSpeaker computes it: Kaldi's defaults, but for a Hamming window."""
    from transformers.audio_utils import mel_filter_bank, spectrogram

    bank = mel_filter_bank(257, 80, 20, RATE / 2, RATE, None, "kaldi", True)
    return spectrogram(
        audio,
        np.hamming(400),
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
