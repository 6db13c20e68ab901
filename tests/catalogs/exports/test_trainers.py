"""The real trainers take an export as it is, from any working folder."""

import json
import os
import runpy
import shlex
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import yaml
from torch.optim.optimizer import register_optimizer_step_post_hook

from catalogs.exports import piper
from tests.catalogs.exports.test_destination import output
from tests.catalogs.exports.test_exports import run
from tests.support.corpora import listed
from tests.support.outputs import cleaned_output
from tests.support.speech import clean_clips

SPEAKERS = ["Zoë", "007", "Zoë", "007", "alone", None]
NUMBERS = [0, 1, 0, 1, 2, 3]


def speech(folder, **labels):
    rows = [
        {
            "id": f"c{n}",
            "waveform": waveform[:rate],
            "rate": rate,
            "text": " ".join(text.split()[:2]),
        }
        | {"speaker": speaker, **labels}
        for n, (speaker, (waveform, rate, text)) in enumerate(
            zip(SPEAKERS, clean_clips(), strict=False)
        )
    ]
    return cleaned_output(folder, [*rows, {"id": "untold", "text": None, "speaker": "mute"}])


@pytest.fixture(scope="module")
def nemo(tmp_path_factory):
    pytest.importorskip("nemo")
    folder = tmp_path_factory.mktemp("nemo")
    run(speech(folder / "out"), folder / "to", "nemo")
    return folder / "to"


@pytest.fixture(scope="module")
def letters(nemo):
    from nemo.collections.common.tokenizers.text_to_speech import tts_tokenizers

    return tts_tokenizers.EnglishCharsTokenizer()


def manifests(folder):
    return {"ours": {"manifest_path": folder / "train_manifest.jsonl", "audio_dir": folder}}


def entries(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_fastpitchs_dataset_loads_a_batch(nemo, letters, tmp_path):
    from nemo.collections.tts.data.dataset import TTSDataset

    data = TTSDataset(
        str(nemo / "fastpitch/train.manifest"),
        16000,
        letters,
        sup_data_types=["speaker_id"],
        sup_data_path=tmp_path,
    )
    audio, _, _, text_lengths, speakers = data.collate_fn([data[n] for n in range(len(data))])
    assert (audio.shape, speakers.tolist()) == ((6, 16000), NUMBERS)
    assert text_lengths.min() > 2


def test_text_to_speech_dataset_loads_a_batch(nemo, letters):
    from nemo.collections.tts.data.text_to_speech_dataset import TextToSpeechDataset

    data = TextToSpeechDataset(manifests(nemo), 16000, letters, speaker_path=nemo / "speakers.json")
    batch = data.collate_fn([data[n] for n in range(len(data))])
    assert (batch["audio"].shape, batch["speaker_id"].tolist()) == ((6, 16000), NUMBERS)


def test_magpies_dataset_loads_a_batch_with_a_context_for_each_clip(nemo, letters):
    from nemo.collections.common.tokenizers.text_to_speech import tts_tokenizers
    from nemo.collections.tts.data.text_to_speech_dataset import MagpieTTSDataset

    data = MagpieTTSDataset(manifests(nemo), 16000, codec_model_samples_per_frame=1000, eos_id=99)
    data.text_tokenizer = tts_tokenizers.AggregatedTTSTokenizer([letters], ["english_phoneme"])
    batch = data.collate_fn([data[n] for n in range(len(data))])
    assert len(batch["audio"]) == len(batch["context_audio"]) == 6
    assert batch["context_audio"].abs().amax(1).min() > 0.01
    contexts = [line["context_audio_filepath"] for line in entries(nemo / "train_manifest.jsonl")]
    assert contexts == [f"audio/c{n}.flac" for n in (2, 3, 0, 1, 4, 5)]


def test_clips_without_text_are_set_apart_unless_none_has_any(nemo, tmp_path):
    assert [line["id"] for line in entries(nemo / "train_untranscribed_manifest.jsonl")] == [
        "untold"
    ]
    run(cleaned_output(tmp_path / "out", [{"id": "a", "text": None}]), tmp_path / "to", "nemo")
    assert len(entries(tmp_path / "to/train_manifest.jsonl")) == 1


def test_no_context_crosses_a_split_and_speakers_keep_their_numbers(tmp_path):
    rows = [{"id": f"c{n}", "speaker": "z", "split": ["train", "test"][n % 2]} for n in range(4)]
    run(cleaned_output(tmp_path / "out", rows), tmp_path / "to", "nemo")
    held_out = entries(tmp_path / "to/test_manifest.jsonl")
    assert [line["context_audio_filepath"] for line in held_out] == [
        "audio/c3.flac",
        "audio/c1.flac",
    ]
    grown = cleaned_output(tmp_path / "out", [*rows, {"id": "new", "speaker": "a"}])
    run(grown, tmp_path / "to", "nemo")
    assert entries(tmp_path / "to/speakers.json") == [{"z": 0, "a": 1}]


@pytest.mark.parametrize("format", ["nemo", "piper"])
def test_an_export_is_a_source_with_each_clip_once(tmp_path, format):
    run(output(tmp_path / "out"), tmp_path / "to", format)
    read = sorted((clip.text, clip.speaker) for clip in listed(tmp_path / "to"))
    assert read == [(f"Text of c{n}.", "ab"[n % 2]) for n in range(6)]


def even_path(paths, scores, frames, tokens):
    """Piper's wheel lacks its compiled alignment search. One step needs only some path."""
    for path, count, length in zip(paths, frames, tokens, strict=True):
        path[np.arange(count), np.arange(count) * length // count] = 1


def test_the_command_printed_for_piper_takes_a_training_step(tmp_path, monkeypatch, request):
    pytest.importorskip("piper.train")
    compiled = "piper.train.vits.monotonic_align.monotonic_align.core"
    monkeypatch.setitem(sys.modules, compiled, SimpleNamespace(maximum_path_c=even_path))
    done = run(speech(tmp_path / "out", language="en-GB"), tmp_path / "my voice's", "piper")
    cd, folder, _, _, _, module, *flags = shlex.split(done.notes[-1].removeprefix("To train: "))
    assert cd == "cd"
    monkeypatch.chdir(folder)
    brief = "--trainer.max_steps 2 --trainer.limit_val_batches 0 --model.mos_metric none"
    small = "--model.n_layers 1 --model.upsample_initial_channel 32 --data.num_workers 0"
    unsaved = "--trainer.logger false --trainer.enable_progress_bar false"
    monkeypatch.setattr(sys, "argv", [module, *flags, *f"{brief} {small} {unsaved}".split()])
    steps = []
    monkeypatch.setattr("lightning.pytorch.Trainer.save_checkpoint", lambda *_, **__: None)
    monkeypatch.setattr("os.environ", dict(os.environ))  # Lightning leaves its seed there.
    backends = (torch.backends.cuda.matmul, torch.backends.cudnn)
    for backend in backends:  # Piper sets these for the whole process.
        request.addfinalizer(partial(setattr, backend, "allow_tf32", backend.allow_tf32))
    with register_optimizer_step_post_hook(lambda optimiser, *_: steps.append(optimiser)):
        runpy.run_module(module, run_name="__main__")
    assert len(set(steps)) == 2  # The generator's and the discriminator's.
    voice = json.loads((tmp_path / "my voice's/voice.onnx.json").read_text())
    assert (voice["espeak"]["voice"], voice["num_speakers"]) == ("en", 4)


def piper_settings(out, dest, **settings):
    notes = run(out, dest, "piper", overwrite=True, **settings).notes
    return yaml.safe_load((dest / "piper.yaml").read_text())["data"], notes


def test_pipers_cache_is_new_whenever_what_it_would_hold_is(tmp_path):
    def cache(rows, **settings):
        out = cleaned_output(tmp_path / "out", rows)
        return piper_settings(out, tmp_path / "to", **settings)[0]["cache_dir"]

    row = {"id": "a", "text": "The same first fifty letters, as Piper keys its cache. One."}
    assert cache([row]) == cache([row])
    caches = {
        cache([row]),
        cache([row | {"waveform": np.zeros(8000)}]),
        cache([row | {"text": row["text"].replace("One", "Two")}]),
        cache([row | {"language": "nl"}]),
        cache([row], sample_rate=22050),
    }
    assert len(caches) == 5


@pytest.mark.parametrize(
    ("language", "voice"),
    [
        ("en", "en-us"),
        ("nl-BE", "nl"),
        ("pt-BR", "pt-br"),
        ("zh-Hans-CN", "cmn"),
        ("tw", None),
        ("und", None),
    ],
)
def test_the_espeak_voice_follows_the_language(tmp_path, language, voice):
    out = cleaned_output(tmp_path / "out", [{"id": "a", "language": language}])
    settings, notes = piper_settings(out, tmp_path / "to")
    assert settings["espeak_voice"] == (voice or "en-us")
    assert any("nearest eSpeak voice" in note for note in notes) == (voice is None)


def test_piper_has_every_voice_that_we_name():
    phonemizer = pytest.importorskip("piper.phonemize_espeak").EspeakPhonemizer()
    for voice in {*piper.ESPEAK_VOICES, *piper._OTHER_NAMES.values()}:
        assert phonemizer.phonemize(voice, "a 1"), voice
