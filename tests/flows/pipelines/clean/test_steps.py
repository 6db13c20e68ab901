"""Steps of the user's own, and measurements that are added to an output later."""

import errno
import itertools
import json
import re
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from catalogs.exports.export import export
from catalogs.store.folder import OutputError, OutputFolder
from catalogs.store.reader import open_output
from configs.errors import SpeechwashError
from configs.exporting import ExportSettings
from flows.cleaning import sequence
from flows.cleaning.step import Measurement
from tests.flows.pipelines.clean.test_rows import load_dataset
from tests.support import speech
from tests.support.cleaning import (
    audio_of,
    dask_cluster,
    dropped_of,
    rows_of,
    speechwash,
)

DOCS = Path(__file__).parents[4] / "docs" / "steps.md"
PEAK = re.search(r"```python\n(.*?)```", DOCS.read_text(), re.S)[1]
EVEN = """
def even(clip):
    with open("even.log", "a") as log:
        log.write(clip.id + " ")
    return "odd: its number is" if int(clip.id[1:]) % 2 else {"half": int(clip.id[1:]) // 2}
"""


@pytest.fixture(autouse=True)
def write(tmp_path, monkeypatch):
    """Writes my_steps.py into the working folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield (tmp_path / "my_steps.py").write_text
    sys.modules.pop("my_steps", None)


def steps(*names):
    return f"steps=[{','.join(f'py:my_steps:{name}' for name in names)}]"


def everything(out):
    return rows_of(out), list(open_output(out).dropped())


def assert_peaks(out):
    assert dropped_of(out) == {"c3": "too_quiet"}
    rows = rows_of(out).values()
    assert [row["peak"] for row in rows] == [np.abs(audio_of(row)[0]).max() for row in rows]
    assert len(rows) == 11


def test_the_documented_step_works_from_the_command_line(corpus, out, write):
    write(PEAK)
    corpus.record(3, level=0.005)
    arguments = ["clean", corpus.manifest, out, "--model", "none", "--workers", 2]
    arguments += ["--set", "guard.dnsmos_per_hour=0", "--set", "steps=[py:my_steps:peak]"]
    done = speechwash(*arguments)
    assert done.returncode == 0, done.stderr
    assert "1 too_quiet" in done.stdout
    assert_peaks(out)

    write("def peak(clip):\n    return {'peak': 1 / (clip.id != 'c5')}")
    failed = speechwash(*arguments, "--set", "executor.retries=0")
    cause = "raised ZeroDivisionError: division by zero (my_steps.py, line 2)"
    assert f"On clip 'c5', py:my_steps:peak {cause}" in failed.stderr
    assert failed.returncode == 1 and "Traceback" not in failed.stderr


def test_a_cluster_runs_the_step_as_it_is_now_without_having_its_file(
    clean, corpus, out, write, tmp_path, monkeypatch
):
    pytest.importorskip("distributed")
    corpus.record(3, level=0.005)
    with dask_cluster(tmp_path, 1) as (address, _):
        (tmp_path / "elsewhere").mkdir()
        monkeypatch.chdir(tmp_path / "elsewhere")
        options = (steps("peak"), f"executor.address={address}")
        for text, dropped in ((PEAK.replace("0.01", "0"), {}), (PEAK, {"c3": "too_quiet"})):
            Path("my_steps.py").write_text(text)
            clean(corpus.manifest, out, *options, inline=False)
            assert dropped_of(out) == dropped
    assert_peaks(out)


def test_a_step_added_later_runs_alone_and_gives_what_a_fresh_run_does(
    clean, corpus, out, diary, write, tmp_path
):
    write(PEAK + EVEN)
    corpus.add(4, tags=["a"])
    corpus.record(2, level=0.005)
    clean(corpus.manifest, tmp_path / "fresh", steps("even", "peak"))
    write(EVEN)
    clean(corpus.manifest, out, steps("even"))
    diary.take()
    Path("even.log").unlink()
    write(PEAK + EVEN + "# A comment.")
    for path in corpus.folder.glob("*.wav"):
        path.unlink()
    summary = clean(corpus.manifest, out, steps("even", "peak"))
    assert (diary.take(), Path("even.log").exists()) == ([], False)
    assert (summary.shards_cleaned, summary.shards_updated) == (0, 3)
    assert everything(out) == everything(tmp_path / "fresh")
    assert clean(corpus.manifest, out, steps("even", "peak")).shards_updated == 0


def test_editing_reordering_and_removing_steps_needs_no_enhancer(
    clean, corpus, out, diary, write, tmp_path
):
    double = "def double(clip):\n    return {'twice': 2 * (clip.columns.get('half') or 0)}\n"
    corpus.record(3, level=0.005)
    clean(corpus.manifest, out)
    plain = everything(out)
    for number, (text, names) in enumerate(
        [
            (EVEN, ["even", "double", "peak"]),
            (EVEN.replace("% 2", "% 3").replace("// 2", "/ 4"), ["even", "double", "peak"]),
            (EVEN, ["peak", "double", "even"]),
            (EVEN, ["even", "double", "peak"]),
            (EVEN.replace('"half"', '"other"'), ["even", "double", "peak"]),
        ]
    ):
        write(PEAK + double + text)
        clean(corpus.manifest, tmp_path / str(number), steps(*names))
        diary.take()
        clean(corpus.manifest, out, steps(*names))
        assert (diary.take(), everything(out)) == ([], everything(tmp_path / str(number)))
    with pytest.raises(OutputError, match=r"step py:my_steps:even, .* --prune-steps"):
        clean(corpus.manifest, out)
    clean(corpus.manifest, out, "prune_steps=true")
    assert (diary.take(), everything(out)) == ([], plain)
    assert not list((out / ".work").glob("extras/set_aside/*"))


def test_adding_a_step_loses_nothing_wherever_it_is_stopped(
    clean, corpus, out, diary, write, tmp_path, monkeypatch
):
    write(EVEN)
    clean(corpus.manifest, tmp_path / "fresh", steps("even"))
    clean(corpus.manifest, tmp_path / "plain")
    diary.take()
    real = OutputFolder.write
    for fatal in range(1, 24, 3):
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(tmp_path / "plain", out)
        writes = itertools.count()

        def write_until_stopped(folder, name, content, fatal=fatal, writes=writes):
            if next(writes) >= fatal:
                raise OSError(errno.EIO, "stopped")
            real(folder, name, content)

        with monkeypatch.context() as patch:
            patch.setattr(OutputFolder, "write", write_until_stopped)
            with pytest.raises((OSError, SpeechwashError), match="stopped"):
                clean(corpus.manifest, out, steps("even"), "executor.retries=0")
        clean(corpus.manifest, out, steps("even"))
        assert (diary.take(), everything(out)) == ([], everything(tmp_path / "fresh"))


def test_any_columns_load_export_and_publish(clean, corpus, out, write, tmp_path, hub):
    from tests.support.hub import USER, WRITE_TOKEN

    write("""
import numpy as np, torch

def many(clip):
    number = int(clip.id[1:])
    clip.waveform *= 0
    clip.text, clip.columns["sneaked"] = "Changed.", 1
    if number == 0:
        return None
    late = {"late": np.str_("yes")} if number == 11 else {}
    return late | {
        "count": np.int64(number), "grows": 1 if number < 8 else np.float32(0.5),
        "flag": np.bool_(number % 2), "never": None, "tensor": torch.tensor(2.0),
        "nan": float("nan") if number < 6 else 1.5, "vector": np.arange(2),
    }
""")
    corpus.add(1, age=30)
    clean(corpus.manifest, tmp_path / "plain")
    hub.log_in(WRITE_TOKEN)
    clean(corpus.manifest, out, steps("many"), f"publish.repo={USER}/tones")
    plain = rows_of(tmp_path / "plain")
    assert all(row.items() >= plain[id_].items() for id_, row in rows_of(out).items())
    last = {"late": "yes", "count": 11, "grows": 0.5, "flag": True, "never": None}
    last |= {"tensor": 2.0, "nan": 1.5, "vector": "[0, 1]"}
    shutil.copytree(out, tmp_path / "copy")
    for loaded in (load_dataset(tmp_path / "copy", tmp_path), hub.load_dataset(f"{USER}/tones")):
        columns = loaded["train"].select_columns(list(last))
        assert columns[11] == last and set(columns[0].values()) == {None}
        assert (columns[1]["grows"], columns[1]["nan"]) == (1.0, None)
        assert "sneaked" not in loaded["train"].column_names
    assert "age" not in loaded["train"].column_names

    for kind, index in (("nemo", "train_manifest.jsonl"), ("audiofolder", "train/metadata.jsonl")):
        export(out, tmp_path / kind, ExportSettings(format=kind))
        entry = json.loads((tmp_path / kind / index).read_text().splitlines()[-1])
        assert (entry["late"], float(entry["grows"])) == ("yes", 0.5) and "age" not in entry


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return False", "returned False. A step returns a dict"),
        ("return ''", "returned ''. A step returns a dict"),
        ("return {'text': 'Hi.'}", "'text', which is speechwash's"),
        ("return {'model': 1}", "'model', which is speechwash's"),
        ("return {'age': 1}", "'age', which the source or another step has"),
        ("return {1: 1}", "the column 1. Name it"),
        ("return {'a': b'bytes'}", "b'bytes' for the column 'a'"),
        ("return {'snr_after': 'high'}", "is a score"),
        ("raise SystemExit(3)", r"raised SystemExit: 3 \(my_steps.py, line 3\)"),
    ],
)
def test_a_bad_result_names_the_clip_and_the_cause(clean, corpus, out, write, body, message):
    write(f"def bad(clip):\n    if clip.id == 'c1':\n        {body}")
    corpus.add(0, age=30)
    with pytest.raises(SpeechwashError, match=f"On clip 'c1', py:my_steps:bad .*{message}"):
        clean(corpus.manifest, out, steps("bad"), "executor.retries=0", "source.limit=2")


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        (PEAK, "my_steps:peak", "Write .* as py:MODULE:FUNCTION"),
        (PEAK, "py:my_steps:peek", "no function 'peek'"),
        (PEAK, "py:my_step:peak", "there is no my_step.py"),
        (PEAK, "py:my_steps:peak,py:my_steps:peak", "twice"),
        ("def peak(clip:", "py:my_steps:peak", r"SyntaxError: .*my_steps.py, line 1"),
        ("\nimport nothing_such", "py:my_steps:peak", r"'nothing_such' \(my_steps.py, line 2"),
    ],
)
def test_a_step_that_cannot_load_stops_the_run(clean, corpus, out, write, text, name, message):
    write(text)
    with pytest.raises(SpeechwashError, match=message):
        clean(corpus.manifest, out, f"steps={name}")
    assert not out.exists()


def test_two_steps_cannot_share_a_column_even_on_different_clips(clean, corpus, out, write):
    write(
        "a = lambda clip: {'tag': 1} if clip.id == 'c0' else None\n"
        "b = lambda clip: {'tag': 2} if clip.id == 'c11' else None"
    )
    with pytest.raises(SpeechwashError, match="'tag', which py:my_steps:a has too"):
        clean(corpus.manifest, out, steps("a", "b"))


@pytest.mark.skipif(not find_spec("resemblyzer"), reason="needs the speakers extra")
def test_a_step_sees_the_names_that_clustering_gives(clean, out, write, tmp_path):
    write("def host(clip):\n    return None if clip.speaker.endswith('1') else 'guest'")
    source = shutil.copytree(speech.CLEAN, tmp_path / "voices")
    (source / "manifest.jsonl").unlink()
    clean(source, out, "speakers.cluster=true", steps("host"))
    assert [row["speaker"] for row in rows_of(out).values()] == ["voice_0001"] * 4
    assert list(dropped_of(out).values()) == ["guest"] * 4


class Level(Measurement):
    name = "level"
    columns = {"level": "float64"}
    needs_source = True

    def run(self, clips, models):
        for clip in clips:
            clip.columns["level"] = round(float(clip.original.max() / clip.waveform.max()), 2)


def test_a_new_measurement_reaches_old_rows_and_waits_for_a_source_that_is_away(
    clean, corpus, out, diary, tmp_path, monkeypatch
):
    corpus.add(0, level="B2")
    clean(corpus.manifest, out)
    diary.take()
    monkeypatch.setattr(sequence, "STEPS", [*sequence.STEPS, Level])
    (corpus.folder / "c0.wav").rename(tmp_path / "away.wav")
    assert clean(corpus.manifest, out).shards_updated == 3
    assert [row["level"] for row in rows_of(out).values()] == [None] + [2.0] * 11
    assert rows_of(out)["c0"]["source_level"] == "B2"
    assert open_output(out).source_columns == ["source_level"]
    assert clean(corpus.manifest, out).shards_updated == 0

    (tmp_path / "away.wav").rename(corpus.folder / "c0.wav")
    (corpus.folder / "c1.wav").unlink()
    summary = clean(corpus.manifest, out)
    assert (summary.shards_updated, summary.outdated, diary.take()) == (1, 0, [])
    assert [row["level"] for row in rows_of(out).values()] == [2.0] * 12
