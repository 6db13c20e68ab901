import numpy as np
import pytest
import torch

from enhancer.judges import vad
from enhancer.judges.asr import whisper
from enhancer.judges.asr.recogniser import fetch_recogniser
from enhancer.metrics.error_rates import cer

RATE = 16000


def test_decoding_gives_the_tokens_of_transformers(recogniser, sentences, monkeypatch):
    import transformers

    monkeypatch.setattr(whisper, "_fastest_dtype", lambda _: torch.float32)
    folder, clip = fetch_recogniser(recogniser.settings), sentences[0][0]
    ours = whisper.Whisper(folder, torch.device("cpu"))
    (decoded,) = ours.decode([(heard := ours.encode(clip, exact=True), "en")], rows=2)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(folder)
    mel = ours.features(clip, sampling_rate=RATE, return_tensors="pt").input_features
    expected = model.generate(mel, language="en", task="transcribe")[0].tolist()
    assert decoded.tokens == [token for token in expected if token < ours.end]
    given = torch.tensor([[*ours._prompt("en"), *decoded.tokens]])
    logits = model(mel, decoder_input_ids=given).logits[0, 3:-1, : ours.end + 1]
    theirs = logits.log_softmax(-1)[range(len(logits)), decoded.tokens].tolist()
    assert ours.force(heard, "en", decoded.tokens) == pytest.approx(theirs, abs=1e-3)


def test_a_reading_owes_nothing_to_the_other_clips(recogniser, sentences):
    clips = [(clip * 0.003 ** (index % 2), RATE) for index, (clip, _) in enumerate(sentences)]
    clips.append((sentences[0][0][:RATE], RATE))  # It waits for a row.
    transcripts = recogniser.read(clips, timed=True)
    for transcript, (_, text) in zip(transcripts, sentences, strict=False):
        assert transcript.language == transcript.detected == "en"
        assert cer(text, transcript.text, "en") < 0.1
    assert recogniser.read(clips[::-4], timed=True) == transcripts[::-4]
    assert recogniser.read(clips[3:4], timed=True) == transcripts[3:4]


def test_a_reading_is_kept_as_long_as_its_audio(recogniser):
    audio = np.zeros(RATE, np.float32)
    (reading,) = recogniser.read([(audio, RATE)])
    assert recogniser.reading_of(audio) is reading
    assert recogniser.reading_of(audio.copy()) is None
    key = id(audio)
    del audio
    assert key not in recogniser._readings


def test_words_of_a_long_recording_are_timed_within_their_sentences(recogniser, sentences):
    padded = [np.pad(clip, (0, RATE)) for clip, _ in sentences]
    edges = np.cumsum([0, *map(len, padded)]) / RATE
    assert edges[-1] > 30
    (transcript,) = recogniser.read([(np.concatenate(padded), RATE)], "en-GB", timed=True)
    for start, end, (_, text) in zip(edges, edges[1:] - 0.8, sentences, strict=False):
        inside = [w.text for w in transcript.words if start - 0.2 <= w.start <= w.end <= end]
        assert cer(text, " ".join(inside), "en") < 0.1


def test_no_text_is_invented_for_silence_or_noise(recogniser):
    hiss = np.random.default_rng(0).standard_normal(3 * RATE).astype(np.float32)
    clips = [(clip, RATE) for clip in (hiss * 0.05, hiss * 0, hiss[:1], hiss[:0])]
    for transcript in recogniser.read(clips, "en"):
        assert (transcript.text, transcript.rejected) == ("", "no speech")


def test_language_and_vocabulary_are_forced(recogniser, sentences):
    assert all(map(recogniser.knows, ["nl-BE", "jv", "nb"]))
    assert not any(map(recogniser.knows, ["tw", "und"]))
    clip, allowed = [(sentences[1][0], RATE)], ["please", "leave", "folder", "windowsill"]
    (held,) = recogniser.read(clip, "en", vocabulary=allowed)
    assert held.text.lower().startswith("please leave")
    assert set(held.text.lower().replace(",", " ").replace(".", " ").split()) <= set(allowed)
    (russian,) = recogniser.read(clip, "ru")
    assert russian.language == "ru"
    assert russian.text != sentences[1][1]


def test_a_loop_is_noticed_and_a_repeated_word_is_not():
    assert whisper._loops([9, *[1, 2, 3] * 8])
    assert not whisper._loops([9, *[1, 2] * 5])


def test_vad_finds_a_quiet_talker_after_a_loud_one(sentences):
    loud, quiet = sentences[0][0], sentences[1][0]
    quiet = quiet * np.float32(10 ** (-55 / 20) / quiet.std())
    audio = np.concatenate([loud, np.zeros(2 * RATE, np.float32), quiet])
    first, second = vad.speech_spans(vad.speech_probabilities(audio, RATE), min_pause=1)
    assert first == pytest.approx((0, len(loud) / RATE), abs=0.5)
    assert second == pytest.approx((len(loud) / RATE + 2, len(audio) / RATE), abs=0.5)


def test_vad_streams_to_the_same_values(sentences):
    audio = np.concatenate([clip for clip, _ in sentences])
    streamed = np.concatenate(list(vad.stream_probabilities(np.array_split(audio, 77), 22050)))
    assert streamed == pytest.approx(vad.speech_probabilities(audio, 22050), abs=1e-3)


def test_vad_agrees_with_sileros_own_code(sentences, monkeypatch):
    threads = torch.get_num_threads()
    import silero_vad

    torch.set_num_threads(threads)
    monkeypatch.setattr(vad, "LEVEL", 10.0)  # Above any frame, so that the gain stays at 1.
    monkeypatch.setattr(vad, "MAX_GAIN", 1.0)
    audio = np.concatenate([clip for clip, _ in sentences[:3]])
    expected = silero_vad.load_silero_vad(sequence=True).audio_forward(audio)
    assert vad.speech_probabilities(audio, RATE) == pytest.approx(expected, abs=1e-5)
