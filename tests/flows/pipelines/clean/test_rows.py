import json
import shutil
from importlib.util import find_spec

import numpy as np
import pytest
import soundfile

import flows
from catalogs.store.reader import open_output
from configs.cleaning import CleanSettings
from configs.errors import SpeechwashError
from configs.loading import PRESETS, load_settings
from flows.pipelines.clean import CleaningFailed
from tests.support import speech
from tests.support.cleaning import RATE, audio_of, dropped_of, rows_of
from tests.support.shared_data import shared


def load_dataset(out, tmp_path, *name):
    import datasets

    loaded = datasets.load_dataset(str(out), *name, cache_dir=str(tmp_path / "cache"))
    return loaded.cast_column("audio", datasets.Audio(decode=False))


def test_datasets_loads_awkward_labels_growth_and_a_second_cleaning(clean, corpus, tmp_path):
    out, text = tmp_path / "out", '=SUM(<script>) | "007"\nNA'
    corpus.add(0, language="no", split="train-clean-100", text=text, speaker="007")
    corpus.add(1, language="../../up", split="all", id="../../up")
    corpus.add(11, late="only in the last shard")
    clean(corpus.manifest, out)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["corpus", "diary", "out"]
    (row,) = load_dataset(out, tmp_path, "no")["train_clean_100"]
    assert (row["text"], row["speaker"], row["language"], row["late"]) == (text, "007", "no", None)
    assert sum(load_dataset(out, tmp_path).num_rows.values()) == 12

    corpus.add(12)
    clean(corpus.manifest, out)
    shutil.rmtree(corpus.folder)
    rows = [row for split in load_dataset(out, tmp_path).values() for row in split]
    assert sorted(len(audio_of(row)[0]) for row in rows) == [corpus.samples(n) for n in range(13)]

    clean(out, tmp_path / "again")
    first, second = rows_of(out), rows_of(tmp_path / "again")
    assert (
        load_dataset(tmp_path / "again", tmp_path).num_rows == load_dataset(out, tmp_path).num_rows
    )
    for name in ("text", "speaker", "language", "split", "duration", "late"):
        assert all(first[id_][name] == second[id_][name] for id_ in first)


def test_bad_audio_is_dropped_with_a_reason_and_odd_audio_is_kept(clean, out, tmp_path):
    (source := tmp_path / "odd").mkdir()
    voice, rate, _ = speech.clean_clips()[0]
    voice = voice[:rate]
    odd = {
        "one": (voice[9000:9001], 16000, "PCM_16"),
        "few": (voice[9000:9400], 16000, "PCM_16"),
        "silence": (np.zeros(8000), 16000, "PCM_16"),
        "stereo": (np.stack([voice, -voice], 1), 48000, "PCM_24"),
        "hot": (voice * 20, 11025, "FLOAT"),
        "phone": (voice, 8000, "ULAW"),
        "high": (voice, 96000, "PCM_U8"),
    }
    bad = {
        "none": (np.zeros(0), 16000, "PCM_16"),
        "nan": (np.full(8000, np.nan), 16000, "FLOAT"),
        "slow": (voice, 4000, "PCM_16"),
        "long": (np.zeros(601 * 8000), 8000, "PCM_U8"),
    }
    for name, arguments in (odd | bad).items():
        soundfile.write(source / f"{name}.wav", *arguments)
    (source / "empty.wav").touch()
    (source / "noise.mp3").write_bytes(b"not audio" * 99)
    clean(source, out, "model=compact", "guard.mode=signal", "segment.above=null")
    rows, dropped = rows_of(out), dropped_of(out)
    assert dropped.keys() == {*bad, "empty", "noise"} and all(dropped.values())
    assert dropped["long"] == "longer than 10 minutes"
    for name, (waveform, rate, _) in odd.items():
        stored, stored_rate = audio_of(rows[name])
        assert (stored.shape, stored_rate) == ((len(waveform),), rate)
        assert stored.any() == waveform.any()
    assert np.count_nonzero(np.abs(audio_of(rows["hot"])[0]) > 0.99) < 10


def test_the_run_fails_if_every_clip_does(clean, corpus, out):
    for path in corpus.folder.glob("*.wav"):
        path.unlink()
    with pytest.raises(CleaningFailed, match="Every clip was dropped: 12 "):
        clean(corpus.manifest, out)
    assert len(dropped_of(out)) == 12


def test_a_reverted_clip_is_the_original_with_the_output_options(clean, out):
    options = ("guard.mode=signal", "source.limit=2", "output.sample_rate=16000")
    clean(speech.CLEAN / "manifest.jsonl", out, "model=py:tests.support.enhancers:muted", *options)
    for row, (original, rate, _) in zip(rows_of(out).values(), speech.clean_clips(), strict=False):
        stored, stored_rate = audio_of(row)
        assert (row["outcome"], stored_rate) == ("original", 16000)
        assert row["reason"].startswith("speech_missing") and "speech=failed" in row["guard"]
        assert len(stored) / 16000 == pytest.approx(len(original) / rate, abs=1e-3)
        assert stored.std() == pytest.approx(original.std(), rel=0.05)
    assert [example["kind"] for example in open_output(out).examples()] == ["reverted"] * 2


def test_a_recording_longer_than_its_manifest_says_is_still_cut(clean, out, tmp_path):
    clips = speech.clean_clips()[:3]
    rate = clips[0][1]
    soundfile.write(
        tmp_path / "a.wav", np.concatenate([np.r_[c[0], [0] * rate] for c in clips]), rate
    )
    manifest = tmp_path / "manifest.jsonl"
    manifest.write_text(json.dumps({"audio_filepath": "a.wav", "duration": 1}))
    clean(manifest, out, "segment.above=8", "segment.longest=6")
    assert len(rows := rows_of(out)) == 3
    assert clean(manifest, out, "segment.above=8", "segment.longest=6").shards_cleaned == 0
    (tmp_path / "a.wav").unlink()
    clean(manifest, out, "segment.above=8", "segment.longest=6")
    assert rows_of(out) == rows


def test_an_mp3_longer_than_its_header_says_is_cut_after_one_listing(
    clean, out, tmp_path, monkeypatch
):
    from catalogs.audio.decode import probe
    from flows.pipelines import clean as flow

    (source := tmp_path / "joined").mkdir()
    for waveform, rate, _ in speech.clean_clips()[:3]:
        soundfile.write(tmp_path / "part.mp3", np.r_[waveform, [0] * rate], rate)
        with (source / "a.mp3").open("ab") as joined:
            joined.write((tmp_path / "part.mp3").read_bytes())
    # The header counts the first part's frames, and is made to claim the whole file's bytes.
    content = bytearray((source / "a.mp3").read_bytes())
    size = content.index(b"Xing") + 12
    content[size : size + 4] = len(content).to_bytes(4, "big")
    (source / "a.mp3").write_bytes(content)
    assert probe(source / "a.mp3").duration < 8
    listings, offer = [], flow.offer_clips
    monkeypatch.setattr(flow, "offer_clips", lambda *given: listings.append(1) or offer(*given))
    clean(source, out, "segment.above=8", "segment.longest=6")
    assert (len(rows_of(out)), len(listings)) == (3, 1)


def test_a_recording_that_cannot_be_cut_is_kept_whole(clean, corpus, out, monkeypatch):
    monkeypatch.setattr(
        "flows.cleaning.segmentation.segmenter.Segmenter._can_hear", lambda *_: False
    )
    monkeypatch.setattr("flows.pipelines.clean.fetch_for_cutting", lambda *_: None)
    soundfile.write(corpus.folder / "c0.wav", np.full(9 * RATE, 0.1), RATE)
    corpus.rows = {number: corpus.rows[number] | {"duration": 1} for number in (0, 1)}
    corpus.save()
    clean(corpus.manifest, out, "segment.above=8", "segment.longest=6")
    is_long = {id_: row["duration"] > 8 for id_, row in rows_of(out).items()}
    assert is_long == {"c0": True, "c1": False}


def test_decoding_ahead_as_for_a_gpu_gives_the_same_rows(clean, corpus, out, tmp_path, monkeypatch):
    from flows.cleaning.models import LoadedEnhancer

    clean(corpus.manifest, tmp_path / "plain")
    on_gpu = property(lambda _: True, lambda *_: None)
    monkeypatch.setattr(LoadedEnhancer, "on_gpu", on_gpu, raising=False)
    monkeypatch.setattr("flows.cleaning.running.BATCH_SECONDS", 0.1)
    clean(corpus.manifest, out)
    assert rows_of(out) == rows_of(tmp_path / "plain")


def test_filters_drop_with_their_reason(clean, corpus, out):
    clean(corpus.manifest, out, f"filters.min_duration={corpus.samples(3) / RATE}")
    assert dropped_of(out) == dict.fromkeys(["c0", "c1", "c2"], "too_short")
    assert open_output(out).run["counts"] == {"enhanced": 9, "original": 0, "dropped": 3}


@pytest.mark.skipif(not find_spec("resemblyzer"), reason="needs the speakers extra")
def test_speakers_are_named_across_shards_and_keep_their_names(clean, out, tmp_path):
    source = tmp_path / "voices"
    shutil.copytree(speech.CLEAN, source)
    rows = [json.loads(line) for line in (source / "manifest.jsonl").read_text().splitlines()]
    truth = [row.pop("speaker") for row in rows]
    (source / "manifest.jsonl").write_text("\n".join(map(json.dumps, rows)))
    clean(source / "manifest.jsonl", out, "speakers.cluster=true", "source.limit=6")
    first = [row["speaker"] for row in rows_of(out).values()]
    clean(source / "manifest.jsonl", out, "speakers.cluster=true")
    names = [row["speaker"] for row in rows_of(out).values()]
    assert names[:6] == first
    assert len(set(names)) == len(set(zip(names, truth, strict=True))) == 2


def test_the_voice_preset_takes_an_mp3_to_clips_with_text_and_speaker(clean, out, tmp_path):
    if not find_spec("resemblyzer"):
        pytest.skip("needs the speakers extra")
    from enhancer.metrics.error_rates import word_errors

    clips = speech.clean_clips()[:4]
    rate = clips[0][1]
    (source := tmp_path / "podcast").mkdir()
    soundfile.write(
        source / "a.mp3", np.concatenate([np.r_[c[0], [0] * rate] for c in clips]), rate
    )
    small = ("guard.recogniser.model=openai/whisper-tiny", "source.language=en")
    clean(source, out, *small, config="voice")
    rows = list(rows_of(out).values())
    assert {(row["text_origin"], row["sample_rate"]) for row in rows} == {("machine", 22050)}
    said, written = " ".join(clip[2] for clip in clips), " ".join(row["text"] for row in rows)
    assert len(rows) >= 4 and word_errors(said, written, "en").rate < 0.15
    assert len({row["speaker"] for row in rows} - {None}) == 2


def test_the_default_model_spares_quiet_and_clean_speech(clean, out, tmp_path):
    from enhancer.metrics.intrusive import estoi

    (voice, rate, _), (other, _, _) = speech.clean_clips()[:2]
    quiet = other * 10 ** (-50 / 20) / other.std()
    (source := tmp_path / "levels").mkdir()
    given = {"clean": voice, "quiet": quiet, "after": np.r_[voice, quiet]}
    for name, waveform in given.items():
        soundfile.write(source / f"{name}.wav", waveform, rate, "FLOAT")
    clean(source, out, "model=compact", "guard.mode=signal")
    for name, row in rows_of(out).items():
        before, after = given[name][-len(quiet) :], audio_of(row)[0][-len(quiet) :]
        assert abs(20 * np.log10(after.std() / before.std())) < 3
        assert estoi(before, after, rate) > 0.9


@pytest.mark.parametrize(
    ("kind", "after_speech"),
    [
        ("whisper", False),
        ("whisper", True),
        ("laugh", False),
        ("laugh", True),
    ],
)
def test_whispering_and_laughter_are_still_there(clean, out, tmp_path, kind, after_speech):
    """Both are imitations: speech's envelope over noise, and bursts of a raised, breathy vowel."""
    from scipy import ndimage, signal

    (voice, rate, _), (other, _, _) = speech.clean_clips()[:2]
    hiss = np.random.default_rng(0).standard_normal(len(other))
    envelope = ndimage.uniform_filter1d(np.abs(signal.stft(other, nperseg=512)[2]), 9, axis=0)
    whisper = signal.istft(envelope * signal.stft(hiss, nperseg=512)[2])[1]
    size, peak = rate // 8, np.abs(voice[: -rate // 4]).argmax()
    vowel = voice[peak : peak + 2 * size : 2]
    burst = (vowel + 0.3 * vowel.std() * hiss[:size]) * np.hanning(size)
    laugh = np.tile(np.r_[burst, np.zeros(size // 2)], 6)
    sound = laugh if kind == "laugh" else whisper * 0.2 * voice.std() / whisper.std()
    (source := tmp_path / "sounds").mkdir()
    soundfile.write(source / "a.wav", np.r_[voice, sound] if after_speech else sound, rate, "FLOAT")
    clean(source, out, "model=compact", "guard.mode=signal")
    assert audio_of(rows_of(out)["a"])[0][-len(sound) :].std() > sound.std() / 2


def test_without_whisper_the_run_stops_at_once_and_names_the_way_out(clean, corpus, out, hub):

    with pytest.raises(SpeechwashError, match="--guard signal"):
        clean(corpus.manifest, out, "guard.mode=full")
    assert not out.exists()


def test_publishing_is_checked_before_cleaning_and_done_after(clean, corpus, out, diary, hub):

    from tests.support.hub import READ_TOKEN, USER, WRITE_TOKEN

    hub.log_in(READ_TOKEN)
    with pytest.raises(SpeechwashError, match="token"):
        clean(corpus.manifest, out, f"publish.repo={USER}/tones")
    assert diary.take() == [] and not out.exists()
    hub.log_in(WRITE_TOKEN)
    assert "Published" in clean(corpus.manifest, out, f"publish.repo={USER}/tones").text()
    assert hub.load_dataset(f"{USER}/tones")["train"]["id"] == list(rows_of(out))


@pytest.mark.parametrize(
    "layout", ["common_voice", "kaldi", "lhotse", "librispeech", "ljspeech", "vctk"]
)
def test_real_layouts_come_out_with_their_text_and_speaker(clean, out, layout):
    from catalogs.sources.recognise import open_source

    source = shared("data/corpora") / layout
    clean(source, out, "model=none")
    clips, rows = list(open_source(str(source)).clips()), rows_of(out)
    assert rows and rows.keys() | dropped_of(out).keys() == {clip.id for clip in clips}
    for clip in (clip for clip in clips if clip.id in rows):
        assert (rows[clip.id]["text"], rows[clip.id]["speaker"]) == (clip.text, clip.speaker)


def test_the_flows_nest_in_a_users_own(clean, corpus, out):
    from prefect import Flow, flow

    @flow
    def mine():
        return clean(corpus.manifest, out, "source.limit=2").kept

    assert mine() == 2
    assert all(isinstance(getattr(flows, name), Flow) for name in flows.__all__)


@pytest.mark.parametrize("preset", sorted(path.stem for path in (PRESETS / "clean").iterdir()))
def test_each_preset_loads_and_changes_the_rows(preset):
    settings = load_settings(CleanSettings, "clean", preset)
    assert settings.shaping_the_rows() != CleanSettings().shaping_the_rows()
