import csv
import json
import shutil

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

from catalogs.audio.resample import resample
from catalogs.clip import AudioRef, Clip
from configs.errors import SpeechwashError
from configs.scoring import METRICS, ScoreSettings
from enhancer.metrics import intrusive, scoring
from enhancer.metrics.catalogue import CATALOGUE
from enhancer.metrics.references import Job, References
from flows.cli.app import build_app
from flows.report.score_text import histogram
from tests.support.speech import CLEAN, DEMO, clean_clips


def score(*arguments):
    return CliRunner().invoke(build_app(), ["score", *map(str, arguments)], catch_exceptions=False)


def clip_at(path, **fields):
    return Clip(str(path), AudioRef(str(path)), str(path), **fields)


def score_one(names, job, **settings):
    return scoring.score_clips(ScoreSettings(**settings), names, [job])[0]


def test_every_clip_gets_its_scores_or_a_reason(tmp_path, hub):
    noisy, clean = tmp_path / "noisy", tmp_path / "clean"
    for folder, origin in ((noisy, DEMO), (clean, CLEAN)):
        folder.mkdir()
        shutil.copy(origin / "fan.flac", folder / "=SUM(1).flac")
        shutil.copy(origin / "hum.flac", folder / "hum.flac")
    shutil.copy(DEMO / "wind.flac", noisy / "unpaired.flac")
    (noisy / "broken.wav").write_text("not audio")
    out = tmp_path / "scores.csv"
    shown = score(noisy, "--reference", clean, "--metrics", "quick,lps", "--out", out).stdout

    rows = {row["id"]: row for row in csv.DictReader(out.open())}
    assert set(rows) == {"'=SUM(1)", "broken", "hum", "unpaired"}
    (reference, rate), (estimate, _) = (soundfile.read(f / "hum.flac") for f in (clean, noisy))
    assert float(rows["hum"]["si_sdr"]) == pytest.approx(
        intrusive.si_sdr(reference, estimate, rate), abs=1e-3
    )
    assert [name for name, cell in rows["hum"].items() if not cell] == ["lps", "problems"]
    assert rows["unpaired"]["dnsmos"] and not rows["unpaired"]["pesq"]
    assert rows["broken"]["problems"] and not rows["broken"]["dnsmos"]
    assert "lps is missing: facebook/wav2vec2-lv-60-espeak-cv-ft cannot be loaded" in shown
    assert "for 1 clip: no reference has this id" in shown
    assert "█" in shown


def test_json_has_null_for_a_missing_metric_and_a_sample_has_its_size(tmp_path, hub):
    out = tmp_path / "scores.jsonl"
    arguments = "--metrics", "SI-SDR,utmos", "--sample", 1, "--json", "--out", out
    summary = json.loads(score(DEMO, "--reference", CLEAN, *arguments).stdout)
    row = json.loads(out.read_text())
    assert summary["metrics"]["si_sdr"]["mean"] == pytest.approx(row["si_sdr"], abs=1e-3)
    assert summary["metrics"]["utmos"]["mean"] is None and row["utmos"] is None
    assert "UTMOS-PyTorch" in summary["metrics"]["utmos"]["missing"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--metrics", "pesq"], "Give it with --reference"),
        (["--metrics", "dnsmoss"], "The nearest is dnsmos"),
        (["--out", "scores.xlsx"], ".csv or .jsonl"),
        (["--out", DEMO / "manifest.jsonl"], "exists"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(SpeechwashError, match=message):
        score(DEMO, *arguments)


def test_it_fails_and_leaves_no_file_when_nothing_can_be_scored(tmp_path):
    soundfile.write(tmp_path / "silence.wav", np.zeros(16000), 16000)
    with pytest.raises(SpeechwashError, match=r"Nothing could be scored.*silent"):
        score(tmp_path, "--out", tmp_path / "scores.csv")
    assert [path.name for path in tmp_path.iterdir()] == ["silence.wav"]


def test_references_are_found_by_id_or_by_its_end_and_never_guessed():
    references = map(clip_at, ["clean/a/1", "clean/b/1", "clean/b/2", "1"])
    ids = ["noisy/b/1", "2", "1", "noisy/c/1", "3", "louder/b/1"]
    jobs = list(map(References(references, ids).pair, map(clip_at, ids)))
    found = [job.reference and job.reference.id for job in jobs]
    assert found == ["clean/b/1", "clean/b/2", "1", None, None, "clean/b/1"]
    assert "several" in jobs[3].unpaired


def test_a_clip_without_a_reference_does_not_take_that_of_its_namesake(tmp_path):
    for name in ("noisy/ann/1.flac", "noisy/bob/1.flac", "clean/bob/1.flac"):
        (tmp_path / name).parent.mkdir(parents=True)
        shutil.copy(DEMO / "fan.flac", tmp_path / name)
    arguments = "--reference", tmp_path / "clean", "--metrics", "si_sdr", "--json"
    summary = json.loads(score(tmp_path / "noisy", *arguments).stdout)["metrics"]["si_sdr"]
    assert (summary["clips"], summary["unscored"]) == (1, {"no reference has this id": 1})


def test_rates_may_differ_but_a_clip_that_is_not_aligned_gets_no_sdr(tmp_path):
    waveform, rate, text = clean_clips()[0]
    reference = clip_at(CLEAN / "fan.flac", text=text, language="en")
    soundfile.write(tmp_path / "high.wav", resample(waveform, rate, 96000)[:-99], 96000)
    high = score_one(["si_sdr"], Job(clip_at(tmp_path / "high.wav"), reference))
    assert high.values["si_sdr"] > 30

    soundfile.write(tmp_path / "late.wav", np.pad(waveform, (rate, 0)), rate)
    job, tiny = Job(clip_at(tmp_path / "late.wav"), reference), {"model": "openai/whisper-tiny"}
    late = score_one(["si_sdr", "spksim", "cacc"], job, recogniser=tiny)
    assert late.problems == {"si_sdr": "the clip and its reference differ in length"}
    assert late.values == {"spksim": pytest.approx(1, abs=0.02), "cacc[openai/whisper-tiny]": 100}


def test_a_long_recording_is_scored_in_parts(monkeypatch):
    job = Job(clip_at(CLEAN / "fan.flac"), clip_at(CLEAN / "fan.flac"))
    whole = score_one(["vqscore"], job)
    monkeypatch.setattr(scoring, "LONGEST_CLIP", 2)
    parts = score_one(["vqscore", "lsd"], job)
    assert parts.duration == pytest.approx(whole.duration)
    assert parts.values == pytest.approx(whole.values, abs=0.03)
    assert "longer than" in parts.problems["lsd"]


def test_histogram_counts_each_value_once_in_round_bins():
    lines = histogram(np.array([1.0, 1.1, 1.2, 2.59]), "PESQ", "#").splitlines()
    assert lines[1:3] == ["   1.0 " + "#" * 16 + " 2", "   1.2 " + "#" * 8 + " 1"]
    assert lines[-1] == "   2.4 " + "#" * 8 + " 1"
    assert histogram(np.array([3.0, 3.0]), "Same").endswith(" 2")


def test_settings_and_catalogue_name_the_same_metrics():
    assert tuple(CATALOGUE) == METRICS
