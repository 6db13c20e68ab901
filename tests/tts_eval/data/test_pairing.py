import json
from importlib.util import find_spec

import numpy as np
import pytest
import soundfile

from catalogs.audio.decode import read_audio
from catalogs.store.folder import OutputError
from tests.support.experiments import no_progress, smoke, spoken_rows, tone, write_manifest
from tests.support.outputs import SOURCE, cleaned_output
from tts_eval.clips import PairedClip
from tts_eval.data.pairing import pair_corpora
from tts_eval.data.preparing import prepare
from tts_eval.data.splitting import split_language
from tts_eval.experiment import saved_settings
from tts_eval.files import ExperimentError


def rows(count=20, **fields):
    return [
        {"id": f"c{n}", "text": f"Sentence {n}.", "speaker": f"s{n % 2}", "language": "en"} | fields
        for n in range(count)
    ]


def corpus(folder, original, cleaned=None, **header):
    output = cleaned_output(folder / "cleaned", original if cleaned is None else cleaned, **header)
    return {"original": write_manifest(folder / "original", original), "enhanced": str(output)}


def clips(speakers, each, sentence=lambda s, n: f"text {s} {n}", split=lambda s, n: "train"):
    return [
        PairedClip(f"{s}/{n}", sentence(s, n), "en", f"s{s}", split(s, n), {})
        for s in range(speakers)
        for n in range(each)
    ]


def split_of(some, *overrides, is_usable=lambda clip: True):
    settings = smoke("data={own_context: false, max_train_clips: null, test_clips: 10}", *overrides)
    return split_language(some, settings.data, is_usable)


def test_only_clips_that_both_sides_have_are_used(tmp_path):
    original = rows(6)
    original[1]["text"] = None
    cleaned = [original[4], original[1], original[0], original[3] | {"text": "Another corpus."}]
    sides = corpus(tmp_path, original, cleaned, dropped=[{"id": "c2", "reason": "too_short"}])
    pairing = pair_corpora([sides], smoke())
    assert [clip.id for clip in pairing.clips] == ["c4", "c0"]
    assert pairing.clips[0].audio["original"].path.endswith("4.wav")
    assert pairing.left_out == {
        "without text": 1,
        "with another text in another arm": 1,
        "dropped in cleaning": 1,
    }


def test_a_piece_is_paired_with_its_span_of_the_recording(tmp_path):
    recording = np.concatenate([tone(1, 1), tone(30, 1)])
    piece = {"id": "book_00001000", "source": "0.wav#t=1.000,1.500", "text": "A phrase."}
    sides = corpus(tmp_path, [{"id": "book", "waveform": recording, "text": "All of it."}], [piece])
    (clip,) = pair_corpora([sides], smoke()).clips
    assert clip.text == "A phrase."
    assert np.allclose(read_audio(clip.audio["original"])[0], recording[8000:12000], atol=1e-4)


def test_a_hub_original_is_read_at_the_revision_that_was_cleaned(tmp_path, hub):
    write_manifest(tmp_path / "then", rows(3))
    cleaned_at = hub.put(
        "lab/voices", {p.name: p.read_bytes() for p in (tmp_path / "then").iterdir()}
    )
    soundfile.write(tmp_path / "later.wav", tone(40), 8000)
    hub.put("lab/voices", {"0.wav": (tmp_path / "later.wav").read_bytes()})
    output = cleaned_output(tmp_path / "out", rows(3), source=SOURCE | {"revision": cleaned_at})
    pairing = pair_corpora([{"original": "hf:lab/voices", "enhanced": str(output)}], smoke())
    assert pairing.corpora[0]["revision"] == cleaned_at
    assert np.allclose(read_audio(pairing.clips[0].audio["original"])[0], tone(0), atol=1e-4)


def test_corpora_that_share_a_side_keep_their_ids_and_speakers_apart(tmp_path):
    both = [corpus(tmp_path / code, rows(language=code)) for code in ("nl", "it")]
    experiment = prepare(both, tmp_path / "out", smoke(), no_progress)
    assert set(experiment.record["languages"]) == {"nl", "it"}
    by_id = {clip.id: clip for clip in experiment.clips}
    assert len(by_id) == len(experiment.clips) == 40
    assert all(by_id[prompt.context].language == prompt.language for prompt in experiment.prompts)


def test_unrelated_and_unfinished_corpora_are_refused(tmp_path):
    sides = corpus(tmp_path, rows(3), [{"id": "other"}])
    with pytest.raises(ExperimentError, match="1 not in every arm"):
        pair_corpora([sides], smoke())
    run = tmp_path / "cleaned" / "run.json"
    run.write_text(json.dumps(json.loads(run.read_text()) | {"finished": False}))
    with pytest.raises(OutputError, match="unfinished"):
        pair_corpora([sides], smoke())


def test_a_folder_that_holds_something_else_is_left_alone(tmp_path):
    sides = corpus(tmp_path, rows())
    for folder, reason in ((tmp_path, "something else"), (tmp_path / "cleaned/x", "lies inside")):
        before = sorted(tmp_path.rglob("*"))
        with pytest.raises(ExperimentError, match=reason):
            prepare([sides], folder, smoke(), no_progress)
        assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("content", ['{"format_version": 1, "lr": 0.1}', "[1]", "not JSON"])
def test_someone_elses_experiment_is_left_alone(tmp_path, content):
    (tmp_path / "out").mkdir()
    for name in ("experiment.json", "settings.yaml"):
        (tmp_path / "out" / name).write_text(content)
    assert saved_settings(tmp_path / "out") is None
    with pytest.raises(ExperimentError, match="something else"):
        prepare([corpus(tmp_path, rows())], tmp_path / "out", smoke(), no_progress)
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == [content] * 2


def test_a_second_take_is_not_mistaken_for_a_piece_of_the_first(tmp_path):
    takes = [row | {"id": name} for row, name in zip(rows(2), ("take", "take_2"), strict=True)]
    assert len(pair_corpora([corpus(tmp_path, takes)], smoke()).clips) == 2


def test_the_record_names_the_enhancer_without_its_folder(tmp_path):
    model = {"name": "/home/ann/models/street.safetensors", "digest": "0" * 64}
    (about,) = pair_corpora([corpus(tmp_path, rows(2), model=model)], smoke()).corpora
    assert about["enhancer"]["name"] == "street.safetensors"


def test_ids_cannot_leave_the_folder(tmp_path):
    named = [row | {"id": f"../../{'x' * 300 * (n % 2)}{n}"} for n, row in enumerate(rows())]
    experiment = prepare([corpus(tmp_path, named)], tmp_path / "a/b/out", smoke(), no_progress)
    files = experiment.audio_files("real", "original")
    assert all(file.is_file() and file.parent.name == "original" for file in files)
    assert all(path.is_relative_to(tmp_path / "a/b/out") for path in tmp_path.rglob("*.flac"))


@pytest.mark.skipif(not find_spec("resemblyzer"), reason="needs the speakers extra")
def test_unnamed_speakers_are_grouped_by_voice(tmp_path):

    spoken = spoken_rows()
    unnamed = [row | {"speaker": None} for row in spoken]
    experiment = prepare([corpus(tmp_path, unnamed)], tmp_path / "out", smoke(), no_progress)
    truth = {row["id"]: row["speaker"] for row in spoken}
    assert experiment.record["grouped_by_voice"] == 8
    assert len({(clip.speaker, truth[clip.id]) for clip in experiment.clips}) == 2
    assert len({clip.speaker for clip in experiment.clips}) == 2


def test_official_splits_are_kept():
    names = ["train_clean_100", "validated", "dev_other", "test_clean"]
    split = split_of(clips(4, 12, split=lambda s, n: names[s]))
    assert {clip.split for clip in split.train} == set(names[:2])
    assert {clip.split for clip in split.test} == {"test_clean"}
    assert (split.method, len(split.train), len(split.test)) == ("official", 24, 10)


def test_no_test_speaker_or_sentence_is_in_training_where_all_read_one_script():
    some = clips(20, 60, lambda s, n: f"Line {n}!" if s % 2 else f"line {n}")
    split = split_of(some)
    assert (split.method, len(split.test)) == ("speakers", 10)
    assert not {c.speaker for c in split.test} & {c.speaker for c in split.train}
    assert not {c.id.split("/")[1] for c in split.test} & {c.id.split("/")[1] for c in split.train}
    assert len(split.train) >= 18 * 48
    assert [clip.id for clip in split_of(some[::-1]).test] == [clip.id for clip in split.test]


def test_with_few_speakers_and_sentences_training_is_not_emptied():
    split = split_of(clips(3, 50, lambda s, n: f"word {n % 10}"))
    assert (split.method, len(split.train), len(split.test)) == ("sentences", 120, 10)
    assert not {c.sentence for c in split.test} & {c.sentence for c in split.train}


def test_a_context_is_another_readable_sentence_of_the_speaker():
    some = [*clips(3, 30), PairedClip("lone", "lone", "en", "lone", "train", {})]
    split = split_of(some, is_usable=lambda clip: not clip.id.endswith(("1", "2", "3")))
    by_id = {clip.id: clip for clip in some}
    for clip in split.test:
        context = by_id[clip.context]
        assert context.speaker == clip.speaker and context.sentence != clip.sentence
        assert {clip.id[-1], context.id[-1]}.isdisjoint("123")
    assert "lone" not in {clip.id for clip in [*split.train, *split.test]}


def test_a_limit_on_training_clips_keeps_pairs_of_a_speaker():
    split = split_of(clips(200, 5), "data.max_train_clips=40")
    assert (len(split.train), len({clip.speaker for clip in split.train})) == (40, 20)


def test_the_smoke_preset_takes_a_hundred_clips_by_a_hundred_speakers():
    split = split_language(clips(100, 1), smoke().data, lambda clip: True)
    assert (len(split.train), len(split.test)) == (94, 6)
