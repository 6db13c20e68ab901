"""Whether two clips say the same, without a transcript. They need not be aligned."""

import json
from collections.abc import Iterator
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from catalogs.audio.resample import resample
from enhancer.judges.parts import Unscorable, check_length, equal_parts
from enhancer.judges.pretrained import ModelUnavailable, fetch_pretrained, load_transformer
from enhancer.metrics.error_rates import count_errors

RATE = 16000
SHORTEST = 0.1  # Seconds.


class SpeechBertScore:
    """Saeki et al., 2024: the mean cosine from each frame of the estimate to the reference's
    nearest, in one layer of a self-supervised model. This is their precision."""

    def __init__(self, model: str, layer: int, device: str) -> None:
        self._model = load_transformer("AutoModel", fetch_pretrained(model)).to(device)
        self._layer = layer
        if layer > (layers := self._model.config.num_hidden_layers):
            raise ModelUnavailable(f"{model} has {layers} layers. Lower speechbert_layer.")

    @torch.inference_mode()
    def __call__(self, reference: np.ndarray, estimate: np.ndarray, rate: int) -> float:
        clean = torch.cat(list(self._features(reference, rate)))
        nearest = [(part @ clean.T).amax(1) for part in self._features(estimate, rate)]
        return float(torch.cat(nearest).mean())

    def _features(self, waveform: np.ndarray, rate: int) -> Iterator[Tensor]:
        for part in _parts(waveform, rate):
            samples = torch.tensor(part, device=self._model.device)[None]
            states = self._model(samples, output_hidden_states=True).hidden_states
            yield torch.nn.functional.normalize(states[self._layer][0])


class PhonemeSimilarity:
    """LPS (Pirklbauer et al., 2023): one less the edit distance between the phonemes heard in
    each, as a share of the reference's. As in URGENT, it counts the letters of the symbols."""

    def __init__(self, model: str, device: str) -> None:
        folder = fetch_pretrained(model)
        self._model = load_transformer("AutoModelForCTC", folder).to(device)
        self._features = load_transformer("AutoFeatureExtractor", folder)
        # The model's tokenizer would need eSpeak, which is only for going from text to phonemes.
        vocabulary = json.loads((folder / "vocab.json").read_bytes())
        self._symbols = {i: s for s, i in vocabulary.items() if s != "|" and s[0] not in "<["}

    def __call__(self, reference: np.ndarray, estimate: np.ndarray, rate: int) -> float:
        clean = self.phonemes(reference, rate)
        if not clean:
            raise Unscorable("no phoneme was heard in the reference")
        return 1 - count_errors(clean, self.phonemes(estimate, rate)).rate

    @torch.inference_mode()
    def phonemes(self, waveform: np.ndarray, rate: int) -> str:
        best: list[int] = []
        for part in _parts(waveform, rate):
            samples = self._features(part, sampling_rate=RATE, return_tensors="pt").input_values
            best += self._model(samples.to(self._model.device)).logits[0].argmax(1).tolist()
        return "".join(self._symbols.get(index, "") for index, _ in groupby(best))


def _parts(waveform: np.ndarray, rate: int) -> list[np.ndarray]:
    check_length(waveform, rate, SHORTEST)
    return equal_parts(resample(waveform, rate, RATE), RATE)
