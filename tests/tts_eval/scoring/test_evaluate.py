"""Scoring another TTS, with the real Whisper, Mimi and speaker encoder."""

import json
import shutil
from importlib.util import find_spec
from unittest import mock

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

from catalogs.audio.decode import read_audio
from enhancer.judges.asr.recogniser import Recogniser
from enhancer.judges.speakers.encoder import load_speaker_encoder
from flows.cli.app import build_app
from tests.support.experiments import smoke, spoken_rows, write_manifest
from tts_eval.experiment import Experiment
from tts_eval.files import ExperimentError
from tts_eval.scoring.judging import Judges

pytestmark = pytest.mark.skipif(not find_spec("resemblyzer"), reason="needs the speakers extra")

HOSTILE = "<script>alert(1)</script>"


def evaluate(*arguments):
    result = CliRunner().invoke(build_app(), ["tts", "evaluate", *map(str, arguments)])
    if result.exception:
        raise result.exception
    return result.output


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    """A TTS that returns the recordings, and one that fails in each way that there is."""
    folder = tmp_path_factory.mktemp("evaluate")
    rows = [row | {"id": f"dir/{row['id']}"} for row in spoken_rows()[:4]]
    (folder / "perfect/dir").mkdir(parents=True)
    for row in rows:
        soundfile.write(
            folder / f"perfect/{row['id']}.WAV", row["waveform"], row["rate"], format="WAV"
        )
    (folder / "broken/dir").mkdir(parents=True)
    _, empty, silent, garbage = (folder / f"broken/{row['id']}.wav" for row in rows)
    soundfile.write(empty, np.zeros(0), 16000)
    soundfile.write(silent, np.zeros(16000), 16000)
    garbage.write_text("not audio")
    reference, out = write_manifest(folder / "real", rows), folder / "out"
    evaluate(folder / "perfect", out, "--reference", reference, "--config", "smoke")
    printed = evaluate(folder / "broken", out, "--name", HOSTILE)
    table = json.loads((out / "results.json").read_text())["languages"]["en"]
    return out, {row["name"]: row for row in table["rows"]}, printed


def test_the_recordings_themselves_reach_the_ceiling(scored):
    _, rows, _ = scored
    perfect = rows["perfect"]["metrics"]
    assert perfect["wer"] == rows["original recordings"]["metrics"]["wer"]
    assert perfect["wer"]["mean"] < 15
    assert perfect["fcd_original"]["mean"] == pytest.approx(0, abs=0.1)


def test_the_codec_round_trip_keeps_words_and_voice(scored):
    trip = scored[1]["original recordings through the codec"]["metrics"]
    assert trip["cer"]["mean"] < 20 and trip["spksim_original"]["mean"] > 0.7
    assert trip["fcd_original"]["mean"] > 1


def test_spksim_is_the_mean_cosine_with_each_context(scored):
    out, rows, _ = scored
    encoder, cosines = load_speaker_encoder("resemblyzer", "cpu"), []
    for prompt in map(json.loads, (out / "prompts.jsonl").read_text().splitlines()):
        files = out.parent / f"perfect/{prompt['id']}.WAV", out / prompt["context_original"]
        cosines.append(np.dot(*(encoder.embed(*read_audio(file)) for file in files)))
    found = rows["perfect"]["metrics"]["spksim_original"]["mean"]
    assert found == pytest.approx(np.mean(cosines), abs=1e-5) and 0.75 < found < 0.99


def test_missing_empty_silent_and_unreadable_audio_count_as_errors(scored):
    _, rows, printed = scored
    broken, trip = rows[HOSTILE], rows["original recordings through the codec"]
    means = {name: value["mean"] for name, value in broken["metrics"].items()}
    assert (broken["failed"], means["cer"], means["wer"], means["spksim_original"]) == (
        4,
        100,
        100,
        0,
    )
    assert means["fcd_original"] > 2 * trip["metrics"]["fcd_original"]["mean"]
    assert (broken["against"], broken["metrics"]["wer"]["difference"]["verdict"]) == (
        "perfect",
        "worse",
    )
    assert "4 of 4 failed" in printed


def test_names_stay_text_in_the_page(scored):
    page = (scored[0] / "report.html").read_text()
    assert HOSTILE not in page and "&lt;script&gt;alert(1)" in page


def test_a_metric_that_cannot_run_is_missing(scored, tmp_path):
    out = shutil.copytree(scored[0], tmp_path / "out")
    evaluate(scored[0].parent / "perfect", out, "--set", "judges.speaker_model=absent.onnx")
    results = json.loads((out / "results.json").read_text())
    assert all(
        row["metrics"]["spksim_original"] is None for row in results["languages"]["en"]["rows"]
    )
    assert results["notes"][0].startswith("SpkSim is missing")


def test_a_folder_with_none_of_the_prompts_is_a_mistake(scored):
    with pytest.raises(ExperimentError, match="no audio named after a prompt"):
        evaluate(scored[0].parent / "real", scored[0])


def test_each_language_has_its_own_table_and_is_forced(tmp_path):
    languages = ["und", "und", "tlh", "tlh", "it", "it"]
    rows = [
        row | {"id": str(number), "language": language, "speaker": language}
        for number, (row, language) in enumerate(zip(spoken_rows(), languages, strict=False))
    ]
    reference, out = write_manifest(tmp_path / "real", rows), tmp_path / "out"
    options = ["--reference", reference, "--config", "smoke", "--set", "data.test_clips=1"]
    with mock.patch.object(Recogniser, "read", autospec=True, side_effect=Recogniser.read) as read:
        evaluate(tmp_path / "real", out, *options)
    assert read.call_args.args[2] == ["it", "tlh", "en"]
    tables = json.loads((out / "results.json").read_text())["languages"]
    assert tables["und"]["rows"][0]["metrics"]["cer"]["mean"] < 15
    assert tables["tlh"]["rows"][0]["metrics"]["cer"] is None
    assert any("does not know the language tlh" in note for note in tables["tlh"]["notes"])
    assert (
        len({table["rows"][0]["metrics"]["spksim_original"]["mean"] for table in tables.values()})
        == 3
    )


def test_each_languages_table_does_not_read_every_file_again(scored, monkeypatch):
    out, *_ = scored
    experiment = Experiment(out, smoke())
    judges, files = Judges(experiment), experiment.audio_files("real", "original")
    first = [judge(files) for judge in (judges.words, judges.voices, judges.codes)]
    monkeypatch.setattr("tts_eval.scoring.judging.fingerprint", None)
    assert judges.words(files) == first[0]
    assert judges.voices(files) is first[1] and judges.codes(files) is first[2]
