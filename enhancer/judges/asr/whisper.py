"""Greedy decoding of 30 s windows with Whisper, in batches, with a time for each token.

The layers are transformers'. The loop is ours: it leaves finished windows behind, keeps only the
attention heads that track time, and gives each window its own language.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from enhancer.judges.pretrained import ModelUnavailable, load_transformer

RATE = 16000
WINDOW = 30 * RATE
STATE = 320  # Samples for each of the encoder's output frames.
# Fast speech stays under this, and a loop does not. Some scripts need a token for each byte of a
# letter, so only tokens in which a letter begins are counted.
LETTER_TOKENS_PER_SECOND = 25
_MOST_BYTES_A_LETTER = 4
_PROMPT_TOKENS = ("<|endoftext|>", "<|startoftranscript|>", "<|transcribe|>", "<|notimestamps|>")
_TEXT_TOKENS = 50_000
_ENGLISH_VOCABULARY = 51_864  # Whisper's own test for an English-only model.


@dataclass
class Decoded:
    no_speech: float = 0.0
    tokens: list[int] = field(default_factory=list)
    log_probabilities: list[float] = field(default_factory=list)
    times: list[float] = field(default_factory=list)  # Each token's start, then the last's end.
    finished: bool = False  # False: it was stopped, in a loop or for want of room.
    out_of_room: bool = False  # The decoder's positions ran out: a shorter window would fit.


class Whisper:
    def __init__(self, folder: Path, device: torch.device) -> None:
        self.device, self.dtype = device, _fastest_dtype(device)
        model = load_transformer("WhisperForConditionalGeneration", folder, dtype=self.dtype)
        self.encoder, self.decoder = model.to(device).model.encoder, model.model.decoder
        self.features = load_transformer("WhisperFeatureExtractor", folder)
        self.tokenizer = load_transformer("AutoTokenizer", folder)
        self.heads = model.config.decoder_attention_heads
        # Fine-tunes often lack generation_config.json, so the tokens are the tokenizer's.
        vocabulary = self.tokenizer.get_vocab()
        if len(vocabulary) < _TEXT_TOKENS or not vocabulary.keys() >= set(_PROMPT_TOKENS):
            raise ModelUnavailable(
                f"{folder} has no Whisper tokenizer. Copy in tokenizer.json from the model that "
                "it was tuned from."
            )
        self.end, self.start, self.transcribe, self.untimed = map(vocabulary.get, _PROMPT_TOKENS)
        codes = (re.fullmatch(r"<\|([a-z]{2,3})\|>", token) for token in vocabulary)
        is_multilingual = model.config.vocab_size > _ENGLISH_VOCABULARY
        found = {code[1]: vocabulary[code[0]] for code in codes if code and is_multilingual}
        self.language_tokens = dict(sorted(found.items(), key=lambda item: item[1]))
        self.languages = list(self.language_tokens) or ["en"]
        self.letter_tails = _letter_tails(vocabulary)
        self.suppressed = getattr(model.generation_config, "suppress_tokens", None) or []
        layers = len(self.decoder.layers)
        self.timing_heads = getattr(model.generation_config, "alignment_heads", None) or []
        # A distilled model may carry the heads of its teacher, which has more layers.
        if not self.timing_heads or any(layer >= layers for layer, _ in self.timing_heads):
            self.timing_heads = list(product(range(layers // 2, layers), range(self.heads)))

    @torch.inference_mode()
    def encode(self, window: np.ndarray, samples: int = WINDOW) -> Tensor:
        """[1, frames, width]. Fewer `samples` cost less, and suffice to tell the language."""
        mel = self.features(window, sampling_rate=RATE, max_length=samples, return_tensors="pt")
        x = mel.input_features.to(self.device, self.dtype)
        x = functional.gelu(self.encoder.conv2(functional.gelu(self.encoder.conv1(x)))).mT
        x = (x + self.encoder.embed_positions.weight[: x.shape[1]]).contiguous()
        for layer in self.encoder.layers:
            x = layer(x, None)
        return self.encoder.layer_norm(x)

    @torch.inference_mode()
    def language_probabilities(self, states: Tensor) -> np.ndarray:
        """In the order of `languages`."""
        if not self.language_tokens:
            return np.ones(1)
        logits = _Pass(self, states, 1).step([self.start])[0]
        return logits[list(self.language_tokens.values())].softmax(0).cpu().numpy()

    @torch.inference_mode()
    def decode(
        self,
        states: Tensor,
        samples: Sequence[int],
        languages: Sequence[str],
        vocabulary: Sequence[str] | None = None,
    ) -> list[Decoded]:
        prompts = [self._prompt(language) for language in languages]
        most = self.decoder.max_target_positions - len(prompts[0]) - 1
        budgets = [16 + LETTER_TOKENS_PER_SECOND * count // RATE for count in samples]
        most = min(most, _MOST_BYTES_A_LETTER * max(budgets))
        run = _Pass(self, states, len(prompts[0]) + most + 1)
        first, *others = (run.step(column) for column in zip(*prompts, strict=True))
        no_speech = first.softmax(-1)[:, self.untimed - 1]
        results = [Decoded(probability) for probability in no_speech.tolist()]
        spellings = self._spellings(vocabulary) if vocabulary else None
        logits, rows = others[-1], list(range(len(results)))
        while True:
            self._restrict(logits, [results[row].tokens for row in rows], spellings)
            best = logits.log_softmax(-1).max(-1)
            going = []
            for place, (token, score) in enumerate(
                zip(best.indices.tolist(), best.values.tolist(), strict=True)
            ):
                row, result = rows[place], results[rows[place]]
                result.finished = token == self.end
                budgets[row] -= token not in self.letter_tails
                is_over = result.finished or budgets[row] < 0 or _loops(result.tokens)
                result.out_of_room = not is_over and len(result.tokens) >= most
                if is_over or result.out_of_room:
                    attention = run.timing_attention(place, len(prompts[0]) - 1, samples[row])
                    result.times = (_align(attention) * STATE / RATE).tolist()
                else:
                    result.tokens.append(token)
                    result.log_probabilities.append(score)
                    going.append(place)
            if not going:
                return results
            if len(going) < len(rows):
                rows = [rows[place] for place in going]
                run.keep(going)
            logits = run.step([results[row].tokens[-1] for row in rows])

    def _prompt(self, language: str) -> list[int]:
        task = []
        if self.language_tokens:
            task = [self.language_tokens[language], self.transcribe]
        return [self.start, *task, self.untimed]

    def _spellings(self, vocabulary: Sequence[str]) -> list[list[int]]:
        forms = [f" {form}" for word in vocabulary for form in (word, word.capitalize())]
        return self.tokenizer([*forms, ",", "."], add_special_tokens=False).input_ids

    def _restrict(
        self, logits: Tensor, histories: list[list[int]], spellings: list[list[int]] | None
    ) -> None:
        logits[:, self.end + 1 :] = -torch.inf
        if spellings:
            allowed = torch.zeros_like(logits, dtype=torch.bool)
            for place, tokens in enumerate(histories):
                allowed[place, _continuations(tokens, spellings, self.end)] = True
            logits.masked_fill_(~allowed, -torch.inf)
        else:
            logits[:, self.suppressed] = -torch.inf
        if not histories[0]:
            logits[:, self.end] = -torch.inf


class _Pass:
    """The decoder's keys and values while it writes one batch, each [batch, heads, length, 64]."""

    def __init__(self, whisper: Whisper, states: Tensor, length: int) -> None:
        self.whisper, self.position = whisper, 0
        self.caches = []
        for layer in whisper.decoder.layers:
            cross = layer.encoder_attn
            heard = [self._split(to(states)).contiguous() for to in (cross.k_proj, cross.v_proj)]
            shape = (len(states), whisper.heads, length, cross.head_dim)
            self.caches.append([*heard, *(states.new_empty(shape) for _ in range(3))])

    def step(self, tokens: Sequence[int]) -> Tensor:
        """Logits of the next tokens, [batch, vocabulary]."""
        decoder, at = self.whisper.decoder, self.position
        x = decoder.embed_tokens(torch.tensor(tokens, device=self.whisper.device))[:, None]
        x = x + decoder.embed_positions.weight[at]
        for layer, cache in zip(decoder.layers, self.caches, strict=True):
            heard_keys, heard_values, keys, values, queries = cache
            own, normed = layer.self_attn, layer.self_attn_layer_norm(x)
            keys[:, :, at : at + 1] = self._split(own.k_proj(normed))
            values[:, :, at : at + 1] = self._split(own.v_proj(normed))
            query = self._split(own.q_proj(normed))
            x = x + own.out_proj(_attend(query, keys[:, :, : at + 1], values[:, :, : at + 1]))
            query = self._split(layer.encoder_attn.q_proj(layer.encoder_attn_layer_norm(x)))
            queries[:, :, at : at + 1] = query
            x = x + layer.encoder_attn.out_proj(_attend(query, heard_keys, heard_values))
            x = x + layer.fc2(functional.gelu(layer.fc1(layer.final_layer_norm(x))))
        self.position += 1
        return functional.linear(decoder.layer_norm(x[:, 0]), decoder.embed_tokens.weight).float()

    def keep(self, places: list[int]) -> None:
        for cache in self.caches:  # A layer at a time, so that memory does not double.
            cache[:] = [tensor[places] for tensor in cache]

    def timing_attention(self, place: int, start: int, samples: int) -> Tensor:
        """[timing heads, steps since `start`, frames of audio]."""
        scores = []
        for layer, head in self.whisper.timing_heads:
            keys, *_, queries = (tensor[place, head] for tensor in self.caches[layer])
            keys = keys[: max(1, samples // STATE)].float()
            scores.append(queries[start : self.position].float() @ keys.T / keys.shape[1] ** 0.5)
        return torch.stack(scores).softmax(-1)

    def _split(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self.whisper.heads, -1)).transpose(1, 2)


def _attend(query: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    # For one query on a CPU, this is five times as fast as scaled_dot_product_attention.
    weights = (query * keys.shape[-1] ** -0.5 @ keys.mT).softmax(-1)
    return (weights @ values).transpose(1, 2).flatten(2)


def _align(attention: Tensor) -> np.ndarray:
    """The frame at which each step begins, on the monotonic path that gathers most attention."""
    spread, mean = torch.std_mean(attention, dim=1, keepdim=True, correction=0)
    scores = ((attention - mean) / (spread + 1e-9)).mean(0)
    sums = functional.avg_pool1d(scores, 3, 1, 1).cumsum(1).double().cpu().numpy()
    sums = np.pad(sums, ((0, 0), (1, 0)))
    # gains[i, t]: the best total of the steps up to i + 1, were that one to begin at frame t.
    gains, best = [], sums[0]
    for row in sums[1:]:
        gains.append(best - row)
        best = row + np.maximum.accumulate(gains[-1])
    starts = [sums.shape[1] - 1]
    for gain in reversed(gains):
        starts.append(int(gain[: starts[-1] + 1].argmax()))
    return np.array([0, *starts[:0:-1]])


def _letter_tails(vocabulary: Mapping[str, int]) -> frozenset[int]:
    """The tokens that hold only later bytes of a UTF-8 character."""
    # How byte-level BPE spells the bytes 0x80 to 0xBF.
    later_bytes = re.compile("[\u0122-\u0143\xa1-\xac\xae-\xbf]+")
    return frozenset(token for text, token in vocabulary.items() if later_bytes.fullmatch(text))


def _loops(tokens: list[int]) -> bool:
    """Whether the end is one phrase said over and over, as no speaker would."""
    for period in range(1, 33):
        repeats = max(4, 24 // period)
        if tokens[-period * repeats :] == tokens[-period:] * repeats and tokens:
            return True
    return False


def _continuations(tokens: list[int], spellings: list[list[int]], end: int) -> list[int]:
    open_words, at_boundary = spellings, True
    for token in tokens:
        rests = [rest[1:] for rest in open_words if rest[0] == token]
        at_boundary = [] in rests
        open_words = [rest for rest in rests if rest] + (spellings if at_boundary else [])
    return [rest[0] for rest in open_words] + [end] * at_boundary


def _fastest_dtype(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        return torch.float16
    native = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16")
    return torch.bfloat16 if native else torch.float32
