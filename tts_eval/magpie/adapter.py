"""NeMo's Magpie, on bytes and any codec's codes. This and `shortcuts` touch its internals."""

import contextlib
import functools
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from types import SimpleNamespace
from unittest import mock

import numpy as np
import torch

from configs.errors import SpeechwashError
from configs.tts import SynthesisSettings
from tts_eval.codecs.codec import CodecShape, Codes, pad_and_stack
from tts_eval.magpie.batches import TtsExample
from tts_eval.magpie.recipe import Config
from tts_eval.magpie.shortcuts import LastPosition, LeanMagpie, magpietts, pointwise
from tts_eval.quiet import quiet

_FIRST_BYTE = 3  # ByT5's vocabulary starts with three special tokens.


with quiet():
    from nemo.collections.common.tokenizers.text_to_speech.tts_tokenizers import (
        AggregatedTTSTokenizer,
    )
    from nemo.collections.tts.modules.ffn_modules import PositionwiseConvFF
    from nemo.collections.tts.parts.utils.tts_dataset_utils import beta_binomial_prior_distribution
    from omegaconf import OmegaConf
    from transformers import ByT5Tokenizer

_prior = functools.lru_cache(maxsize=512)(beta_binomial_prior_distribution)


class _AbsentCodec(torch.nn.Module):
    """Magpie insists on owning a codec. We give it codes and take codes, so a shape is enough."""

    def __init__(self, shape: CodecShape) -> None:
        super().__init__()
        self.sample_rate = self.output_sample_rate = shape.sample_rate
        self.samples_per_frame = shape.samples_per_frame
        self.num_codebooks, self.codebook_size = shape.codebooks, shape.codebook_size
        self.discriminator = None

    def freeze(self) -> None:
        self.eval()

    def decode(self, tokens: torch.Tensor, tokens_len: torch.Tensor) -> tuple[None, torch.Tensor]:
        return None, tokens_len


class Magpie:
    """NeMo's MagpieTTSModel, reading UTF-8 bytes and any codec's codes."""

    def __init__(self, config: Config, codec: CodecShape, device: torch.device) -> None:
        absent = SimpleNamespace(from_pretrained=lambda _: _AbsentCodec(codec))
        tokenizer = AggregatedTTSTokenizer([ByT5Tokenizer()], ["bytes"])  # It needs no download.
        with (
            quiet(),
            mock.patch.object(magpietts, "AudioCodecModel", absent),
            mock.patch.object(magpietts, "setup_tokenizers", return_value=tokenizer),
        ):
            self.network = LeanMagpie(OmegaConf.create(config)).to(device)
        for layer in self.network.modules():
            if isinstance(layer, PositionwiseConvFF) and layer.proj.kernel_size == 1:
                layer.forward = functools.partial(pointwise, layer)
        self.config, self.codec, self.device = config, codec, device

    def tokenise(self, text: str) -> np.ndarray:
        """Not through the tokenizer, which would take `</s>` in a transcript for a command."""
        tokens = [byte + _FIRST_BYTE for byte in unicodedata.normalize("NFC", text).encode()]
        return np.array([*tokens, self.network.eos_id])

    def weights(self) -> dict[str, torch.Tensor]:
        return {name: value.detach() for name, value in self.network.named_parameters()}

    def load_weights(self, weights: Mapping[str, torch.Tensor]) -> None:
        """Parameters that `weights` lacks stay as they are."""
        for name, parameter in self.weights().items():
            if name in weights and weights[name].shape != parameter.shape:
                raise SpeechwashError(
                    f"The checkpoint's {name} has shape {tuple(weights[name].shape)}, not "
                    f"{tuple(parameter.shape)}. Set codec.model to the codec it was trained with."
                )
            parameter.copy_(weights.get(name, parameter))

    def start_embeddings_from(self, code_vectors: np.ndarray) -> None:
        """Codes that sound alike start alike, which a small corpus could never teach."""
        vectors = torch.from_numpy(code_vectors)
        flat, width = vectors.flatten(0, 1), self.config["embedding_dim"]
        axes = torch.linalg.eigh((flat.T @ flat).double()).eigenvectors.flip(1)[:, :width]
        tables = vectors @ axes.float()
        for embedding, table in zip(self.network.audio_embeddings, tables, strict=True):
            embedding.weight.data[: len(table), : table.shape[1]] = table / tables.std()

    def loss(self, examples: Sequence[TtsExample], step: int) -> torch.Tensor:
        return self.network.lean_loss(self.batch(examples, step))

    def batch(self, examples: Sequence[TtsExample], step: int) -> dict[str, torch.Tensor]:
        network = self.network
        network.step = step
        batch = self._inputs([e.text for e in examples], [e.context for e in examples])
        batch |= self._padded("audio_codes", [e.codes for e in examples])
        scale = self.config["prior_scaling_factor"]
        if scale and step < network.prior_end_step:
            # Steps of the decoder, which starts from a token of its own and may stack frames.
            frames = batch["audio_codes_lens"] // network.frame_stacking_factor + 1
            priors = torch.zeros(len(examples), int(frames.max()), batch["text"].shape[1])
            sizes = zip(batch["text_lens"].tolist(), frames.tolist(), strict=True)
            for prior, (tokens, count) in zip(priors, sizes, strict=True):
                prior[:count, :tokens] = torch.from_numpy(_prior(tokens, count, scale))
            batch["align_prior_matrix"] = priors.to(self.device)
        return batch

    def synthesise(
        self,
        texts: Sequence[str],
        contexts: Sequence[Codes],
        max_frames: int,
        settings: SynthesisSettings,
    ) -> list[Codes]:
        network = self.network
        local = self.config.get("local_transformer_type", "none") != "none"
        network.inference_parameters = magpietts.ModelInferenceParameters(
            max_decoder_steps=max_frames - max_frames % -network.frame_stacking_factor,
            temperature=settings.temperature or 1.0,
            topk=min(settings.top_k, self.codec.codebook_size) if settings.temperature else 1,
            cfg_scale=settings.guidance,
            apply_attention_prior=settings.attention_prior,
            # The default, an end token in any codebook, cuts speech short.
            eos_detection_method="argmax_or_multinomial_zero_cb",
        )
        with quiet(), self._synthesising(local):
            output = network.infer_batch(
                self._inputs(texts, contexts),
                use_cfg=settings.guidance > 1,
                use_local_transformer_for_inference=local,
            )
        # That rule lets an end token stand in a later codebook, where no codec can decode it.
        codes = output.predicted_codes.cpu().numpy().astype(np.int32)
        codes[codes >= self.codec.codebook_size] = 0
        lengths = output.predicted_codes_lens.tolist()
        return [clip[:, :length] for clip, length in zip(codes, lengths, strict=True)]

    @contextlib.contextmanager
    def _synthesising(self, local: bool) -> Iterator[None]:
        network, projection = self.network, self.network.final_proj
        network.eval().final_proj = LastPosition(projection)
        try:
            yield
        finally:
            network.train().final_proj = projection
            network.decoder.reset_cache(False)
            if local:
                network.local_transformer.reset_cache(False)

    def _inputs(self, texts: Sequence[str], contexts: Sequence[Codes]) -> dict[str, torch.Tensor]:
        tokens = [self.tokenise(text) for text in texts]
        return self._padded("text", tokens) | self._padded("context_audio_codes", contexts)

    def _padded(self, name: str, arrays: Sequence[np.ndarray]) -> dict[str, torch.Tensor]:
        return {
            name: pad_and_stack(arrays).long().to(self.device),
            f"{name}_lens": torch.tensor([a.shape[-1] for a in arrays], device=self.device),
        }
