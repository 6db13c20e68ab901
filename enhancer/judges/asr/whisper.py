"""Greedy decoding with Whisper, with a time for each token, and the odds of a given text.

The layers are transformers'. The loop is ours: it encodes little of the silence after a short clip,
and it decodes several windows at once without the result of one depending on the others.
"""

import functools
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice, product
from pathlib import Path

import numpy as np
import regex
import torch
from torch import Tensor
from torch.nn import functional

from enhancer.judges.pretrained import ModelUnavailable, load_transformer

RATE = 16000
WINDOW = 30 * RATE
STATE = 320  # Samples for each of the encoder's output frames.
FRAMES = WINDOW // STATE
# Whisper was trained with silence up to 30 s, and loops without it. After a margin, one silent
# frame stands for several, and attention weighs it as that many.
_MARGIN, _SILENCE_STRIDE = 48, 8
_FRAME_STEP, _TOKEN_STEP = 32, 8  # Lengths are rounded up, as each new shape compiles a kernel.
# Fast speech stays under this, and a loop does not. Some scripts need a token for each byte of a
# letter, so only tokens in which a letter begins are counted.
LETTER_TOKENS_PER_SECOND = 25
_MOST_BYTES_A_LETTER = 4
_PROMPT_TOKENS = ("<|endoftext|>", "<|startoftranscript|>", "<|transcribe|>", "<|notimestamps|>")
_TEXT_TOKENS = 50_000
_ENGLISH_VOCABULARY = 51_864  # Whisper's own test for an English-only model.


@dataclass(frozen=True)
class Encoded:
    states: Tensor  # [1, frames, width]
    weights: Tensor | None  # [1, 1, 1, frames]: the log of how many frames each stands for.
    samples: int


@dataclass
class Decoded:
    language: str | None  # In which it is written: the one asked for, or else the detected one.
    detected: str = "en"
    detected_probability: float = 1.0
    no_speech: float = 0.0
    tokens: list[int] = field(default_factory=list)
    log_probabilities: list[float] = field(default_factory=list)
    times: list[float] = field(default_factory=list)  # Each token's start, then the last's end.
    finished: bool = False  # False: it was stopped, in a loop or for want of room.
    out_of_room: bool = False  # The decoder's positions ran out: a shorter window would fit.


class Whisper:
    def __init__(self, folder: Path, device: torch.device) -> None:
        self.device, self.dtype = device, _fastest_dtype(device)
        # On a CPU, attention for one token is several times as fast in float32.
        self.cache_dtype = torch.float32 if device.type == "cpu" else self.dtype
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
        text_tokens = torch.arange(self.end + 1, device=device)
        suppressed = getattr(model.generation_config, "suppress_tokens", None) or []
        self.suppressed = torch.isin(text_tokens, text_tokens.new_tensor(suppressed))
        layers = len(self.decoder.layers)
        self.timing_heads = getattr(model.generation_config, "alignment_heads", None) or []
        # A distilled model may carry the heads of its teacher, which has more layers.
        if not self.timing_heads or any(layer >= layers for layer, _ in self.timing_heads):
            self.timing_heads = list(product(range(layers // 2, layers), range(self.heads)))

    @torch.inference_mode()
    def encode(self, window: np.ndarray, exact: bool = False) -> Encoded:
        """With `exact`, all 30 s are encoded, as Whisper's own code does."""
        near = _round_up(len(window) // STATE + _MARGIN, _FRAME_STEP)
        near = FRAMES if exact or near > FRAMES - 2 * _SILENCE_STRIDE else near
        samples = min(near + 2, FRAMES) * STATE
        mel = self.features(window, sampling_rate=RATE, max_length=samples, return_tensors="pt")
        x = mel.input_features.to(self.device, self.dtype)
        x = functional.gelu(self.encoder.conv2(functional.gelu(self.encoder.conv1(x)))).mT
        places = torch.tensor([*range(near), *range(FRAMES - 1, near, -_SILENCE_STRIDE)])
        places = places.to(self.device)
        x = x[:, places.clamp(max=near)] + self.encoder.embed_positions.weight[places]
        weights = (places >= near).to(self.dtype)[None, None, None] * math.log(_SILENCE_STRIDE)
        mask = weights if near < FRAMES else None
        x = x.contiguous()
        for layer in self.encoder.layers:
            own, normed = layer.self_attn, layer.self_attn_layer_norm(x)
            q, k, v = (self._split(to(normed)) for to in (own.q_proj, own.k_proj, own.v_proj))
            x = x + own.out_proj(_merge(functional.scaled_dot_product_attention(q, k, v, mask)))
            x = x + layer.fc2(functional.gelu(layer.fc1(layer.final_layer_norm(x))))
        return Encoded(self.encoder.layer_norm(x), mask, len(window))

    @torch.inference_mode()
    def detect_language(self, heard: Encoded) -> tuple[str, float]:
        """The likeliest language, and its probability."""
        return self._likeliest(self._step([_Stream(self, heard, 1)], [[self.start]])[0, 0])

    @torch.inference_mode()
    def decode(
        self,
        windows: Iterable[tuple[Encoded, str | None]],
        rows: int,
        vocabulary: Sequence[str] | None = None,
        in_words: bool = False,
    ) -> list[Decoded]:
        """Each window with its language, or None to detect it. One that ends gives up its row.

        Every step has `rows` rows, used or not, as a product of another shape rounds otherwise.
        """
        spellings = self._spellings(vocabulary) if vocabulary else None
        banned = self.suppressed | self._numerals if in_words else self.suppressed
        waiting, results = iter(windows), []
        going: list[tuple[_Stream, Decoded]] = []
        prompt_length = len(self._prompt(self.languages[0]))
        while True:
            for heard, language in islice(waiting, rows - len(going)):
                length = prompt_length + 1 + _MOST_BYTES_A_LETTER * _budget(heard.samples)
                results.append(Decoded(language))
                going.append((_Stream(self, heard, length), results[-1]))
            if not going:
                return results
            tokens = [[self._next_input(stream.position, result)] for stream, result in going]
            tokens += [[self.end]] * (rows - len(going))
            logits = self._step([stream for stream, _ in going], tokens)[:, 0]
            for (stream, result), row in zip(going, logits, strict=False):
                if stream.position == 1:
                    result.no_speech = float(row.softmax(0)[self.untimed - 1])
                    result.detected, result.detected_probability = self._likeliest(row)
                    result.language = result.language or result.detected
                elif stream.position >= prompt_length:
                    if spellings:
                        banned = torch.ones_like(self.suppressed)
                        banned[_continuations(result.tokens, spellings, self.end)] = False
                    allowed = row[: self.end + 1].masked_fill(banned, -torch.inf)
                    self._write(stream, result, allowed, prompt_length)
            going = [(stream, result) for stream, result in going if not result.times]

    @torch.inference_mode()
    def force(self, heard: Encoded, language: str, tokens: Sequence[int]) -> np.ndarray:
        """The log-probability of each token after those before it, in one pass."""
        prompt = self._prompt(language)
        given = [*prompt, *tokens[:-1]]
        given += [self.end] * (-len(given) % _TOKEN_STEP)
        logits = self._step([_Stream(self, heard, len(given))], [given])[0]
        logits = logits[len(prompt) - 1 :][: len(tokens), : self.end + 1]
        return logits.log_softmax(-1)[range(len(tokens)), list(tokens)].cpu().numpy()

    def tokens_of(self, text: str) -> list[int]:
        """Text that spells a special token is only text."""
        return self.tokenizer(text, add_special_tokens=False, split_special_tokens=True).input_ids

    @property
    def most_tokens(self) -> int:
        """That `force` takes."""
        return self.decoder.max_target_positions - _TOKEN_STEP

    @functools.cached_property
    def _numerals(self) -> Tensor:
        """Which tokens hold a digit, or a sign that stands for a word."""
        texts = self.tokenizer.backend_tokenizer.decode_batch([[n] for n in range(self.end + 1)])
        found = [bool(regex.search(r"[\p{N}\p{Sc}%°]", text)) for text in texts]
        return torch.tensor(found, device=self.device)

    def _step(self, streams: Sequence["_Stream"], tokens: Sequence[Sequence[int]]) -> Tensor:
        """Logits, [rows, tokens, vocabulary]. The rows after the last stream's are idle."""
        decoder, count, idle = self.decoder, len(tokens[0]), len(tokens) - len(streams)
        starts = torch.tensor([stream.position for stream in streams] + [0] * idle)
        places = (starts[:, None] + torch.arange(count)).to(self.device)
        x = decoder.embed_tokens(torch.tensor(tokens, device=self.device))
        x = x + decoder.embed_positions.weight[places]

        def attend(method: Callable[..., Tensor], layer: int, *parts: Tensor) -> Tensor:
            split = (self._split(part).to(self.cache_dtype).split(1) for part in parts)
            heard = [method(one, layer, *row) for one, *row in zip(streams, *split, strict=False)]
            return _merge(torch.cat(heard + heard[:1] * idle)).to(self.dtype)

        for index, layer in enumerate(decoder.layers):
            own, cross, normed = layer.self_attn, layer.encoder_attn, layer.self_attn_layer_norm(x)
            parts = own.q_proj(normed), own.k_proj(normed), own.v_proj(normed)
            x = x + own.out_proj(attend(_Stream.recall, index, *parts))
            query = cross.q_proj(layer.encoder_attn_layer_norm(x))
            x = x + cross.out_proj(attend(_Stream.listen, index, query))
            x = x + layer.fc2(functional.gelu(layer.fc1(layer.final_layer_norm(x))))
        for stream in streams:
            stream.position += count
        return functional.linear(decoder.layer_norm(x), decoder.embed_tokens.weight).float()

    def _write(self, stream: "_Stream", result: Decoded, logits: Tensor, prompt: int) -> None:
        """Add the likeliest token, or end the window, which gives it its times."""
        if not result.tokens:
            logits[self.end] = -torch.inf
        score, best = logits.log_softmax(0).max(0)
        token = int(best)
        result.finished = token == self.end
        stream.budget -= token not in self.letter_tails
        is_over = result.finished or stream.budget < 0 or _loops(result.tokens)
        result.out_of_room = not is_over and stream.position >= stream.length
        if is_over or result.out_of_room:
            attention = stream.timing_attention(self.timing_heads, prompt - 1)
            result.times = (_align(attention) * STATE / RATE).tolist()
        else:
            result.tokens.append(token)
            result.log_probabilities.append(float(score))

    def _next_input(self, position: int, result: Decoded) -> int:
        if result.tokens:
            return result.tokens[-1]
        return self._prompt(result.language)[position] if result.language else self.start

    def _likeliest(self, logits: Tensor) -> tuple[str, float]:
        if not self.language_tokens:
            return "en", 1.0
        probability, index = logits[list(self.language_tokens.values())].softmax(0).max(0)
        return self.languages[int(index)], float(probability)

    def _split(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def _prompt(self, language: str) -> list[int]:
        task = []
        if self.language_tokens:
            task = [self.language_tokens[language], self.transcribe]
        return [self.start, *task, self.untimed]

    def _spellings(self, vocabulary: Sequence[str]) -> list[list[int]]:
        forms = [f" {form}" for word in vocabulary for form in (word, word.capitalize())]
        return self.tokenizer([*forms, ",", "."], add_special_tokens=False).input_ids


class _Stream:
    """The decoder's keys and values for one window, each [1, heads, length, 64]."""

    def __init__(self, whisper: Whisper, heard: Encoded, length: int) -> None:
        self.position, self.length = 0, min(length, whisper.decoder.max_target_positions)
        self.budget, self._frames = _budget(heard.samples), max(1, heard.samples // STATE)
        dtype = whisper.cache_dtype
        self._weights = None if heard.weights is None else heard.weights.to(dtype)
        self._heard, self._written = [], []
        for layer in whisper.decoder.layers:
            cross = layer.encoder_attn
            parts = (whisper._split(to(heard.states)) for to in (cross.k_proj, cross.v_proj))
            self._heard.append([part.contiguous().to(dtype) for part in parts])
            shape = (1, whisper.heads, self.length, cross.head_dim)
            self._written.append([heard.states.new_empty(shape, dtype=dtype) for _ in range(3)])

    def recall(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Attention to the text. Several tokens at once must be the first."""
        (keys, values, _), end = self._written[layer], self.position + query.shape[2]
        keys[:, :, self.position : end], values[:, :, self.position : end] = key, value
        return functional.scaled_dot_product_attention(
            query, keys[:, :, :end], values[:, :, :end], is_causal=query.shape[2] > 1
        )

    def listen(self, layer: int, query: Tensor) -> Tensor:
        """Attention to the audio."""
        self._written[layer][2][:, :, self.position : self.position + query.shape[2]] = query
        keys, values = self._heard[layer]
        return functional.scaled_dot_product_attention(query, keys, values, self._weights)

    def timing_attention(self, heads: Iterable[Sequence[int]], start: int) -> Tensor:
        """[timing heads, steps since `start`, frames of audio]."""
        scores = []
        for layer, head in heads:
            keys = self._heard[layer][0][0, head, : self._frames].float()
            queries = self._written[layer][2][0, head, start : self.position].float()
            scores.append(queries @ keys.T / keys.shape[1] ** 0.5)
        return torch.stack(scores).softmax(-1)


def _merge(heads: Tensor) -> Tensor:
    return heads.transpose(1, 2).flatten(2)


def _budget(samples: int) -> int:
    return 16 + LETTER_TOKENS_PER_SECOND * samples // RATE


def _round_up(count: int, step: int) -> int:
    return count + -count % step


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
