import subprocess
import sys

import numpy as np
import pytest
import soundfile
import typer
from typer.testing import CliRunner

from catalogs.audio.decode import read_audio
from catalogs.audio.encode import write_audio
from catalogs.sources.mirror import MirrorError
from configs.enhancing import EnhanceSettings
from enhancer import load
from enhancer.inference import files
from enhancer.weights.checkpoint import SHIPPED
from enhancer.weights.published import RELEASES
from flows.cli.commands.enhance import register
from flows.runtime import file_pool
from tests.support.corpora import RATE, encoded, noise, write_tree

rates_heard = []


def halve(waveform, rate):
    rates_heard.append(rate)
    return waveform / 2


def amplify(waveform, rate):
    return waveform * 20


def enhance(*arguments, model="halve"):
    app = typer.Typer()
    register(app)
    arguments = [*map(str, arguments), "--model", f"py:{__name__}:{model}"]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def names(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def assert_halved(path, waveform):
    np.testing.assert_allclose(read_audio(path)[0], waveform / 2, atol=2e-5)


@pytest.mark.parametrize("in_workers", [False, True])
def test_a_tree_is_mirrored_and_a_bad_file_is_named(tmp_path, monkeypatch, in_workers):
    monkeypatch.setattr(file_pool, "_TASK_FILES", 4 if in_workers else 100)
    good = {f"é {n % 3}/{n}.WAV": noise(0.1, n) for n in range(20)} | {"long.wav": noise(45)}
    bad = {"cut.wav": encoded(noise())[:1000], "text.mp3": "no audio"}
    write_tree(tmp_path / "in", good | bad | {"notes.txt": "", "._x.wav": "macOS"})
    result = enhance(tmp_path / "in", tmp_path / "out", "--workers", 1 + in_workers)
    assert result.exit_code == 1
    assert "cut.wav: truncated audio file" in result.stderr
    assert "2 of 23 files were skipped" in result.stderr
    assert names(tmp_path / "out") == sorted(good)
    for name, waveform in good.items():
        assert_halved(tmp_path / "out" / name, waveform)


@pytest.mark.parametrize("block_seconds", [20, 0.3])
@pytest.mark.parametrize("rate", [8_000, 48_000])
def test_the_model_works_at_the_higher_rate(tmp_path, monkeypatch, rate, block_seconds):
    monkeypatch.setattr(files, "BLOCK_SECONDS", block_seconds)
    write_tree(tmp_path, {"a.wav": noise(1)})
    assert enhance(tmp_path / "a.wav", tmp_path / "b.flac", "--sample-rate", rate).exit_code == 0
    info = soundfile.info(tmp_path / "b.flac")
    assert (info.format, info.samplerate, info.frames) == ("FLAC", rate, rate)
    assert rates_heard[-1] == max(rate, RATE)


def test_a_loud_result_is_scaled_down_and_keeps_its_depth(tmp_path):
    write_tree(tmp_path, {"a.wav": encoded(noise(), subtype="PCM_24")})
    enhance(tmp_path / "a.wav", tmp_path / "out", model="amplify")
    result = read_audio(tmp_path / "out/a.wav")[0]
    np.testing.assert_allclose(result, noise() / np.abs(noise()).max(), atol=1e-6)


def test_the_input_is_never_overwritten(tmp_path):
    write_tree(tmp_path, {"in/a.wav": None, "in/in/a.wav": noise(seed=1)})
    (tmp_path / "link").symlink_to(tmp_path / "in")
    for target in ("in/a.wav", "in", "link/a.wav"):
        result = enhance(tmp_path / "in/a.wav", tmp_path / target, "--overwrite")
        assert (result.exit_code, "would replace the input" in result.stderr) == (1, True)
    with pytest.raises(MirrorError, match="is the input folder"):
        enhance(tmp_path / "in", tmp_path / "link", "--overwrite")
    assert enhance(tmp_path / "in", tmp_path, "--overwrite").exit_code == 1
    assert np.array_equal(read_audio(tmp_path / "in/a.wav")[0], noise())


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "ogg", "opus", "m4a", "webm"])
def test_only_its_own_results_are_replaced_unasked(tmp_path, suffix):
    source, target = write_tree(tmp_path, {"a.wav": noise(3)}) / "a.wav", tmp_path / f"b.{suffix}"
    write_audio(target, noise(), RATE)
    precious = target.read_bytes()
    assert "--overwrite" in enhance(source, target).stderr
    assert target.read_bytes() == precious
    assert (
        enhance(source, target, "--overwrite").exit_code == enhance(source, target).exit_code == 0
    )
    assert target.read_bytes() != precious


def test_results_inside_the_input_are_not_enhanced_again(tmp_path):
    write_tree(tmp_path, {"a.wav": None})
    enhance(tmp_path, tmp_path / "out")
    write_tree(tmp_path, {"b.wav": None})
    assert "Enhanced 1 file" in enhance(tmp_path, tmp_path / "out", "--skip-existing").stdout
    assert names(tmp_path / "out") == ["a.wav", "b.wav"]


def test_one_format_for_all_loses_no_namesake(tmp_path):
    write_tree(tmp_path / "in", dict.fromkeys(["a.wav", "a.mp3", "b.mp3"]))
    enhance(tmp_path / "in", tmp_path / "out", "--set", "format=wav")
    assert names(tmp_path / "out") == ["a.mp3.wav", "a.wav", "b.wav"]


def test_damage_late_in_a_stream_leaves_no_file(tmp_path):
    write_tree(tmp_path, {"in/a.flac": encoded(noise(50), format="FLAC")[:-20_000]})
    assert "truncated" in enhance(tmp_path / "in", tmp_path / "out").stderr
    assert names(tmp_path / "out") == []


def test_it_starts_without_prefect(tmp_path):
    write_tree(tmp_path, {"a.wav": None})
    command = [sys.executable, "-X", "importtime", "-m", "flows.cli", "enhance", "a.wav", "b.wav"]
    done = subprocess.run(
        [*command, "--model", "none"], cwd=tmp_path, capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "soundfile" in imported
    assert not imported & {"prefect", "torch", "pyarrow", "av", "scipy"}
    assert np.array_equal(read_audio(tmp_path / "b.wav")[0], noise())


def test_the_settings_of_the_model_reach_it(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(
        files, "_load_once", lambda *settings: asked.append(settings) or load("none")
    )
    write_tree(tmp_path, {"a.wav": None})
    options = [
        "--device",
        "cpu",
        "--exit-layer",
        4,
        "--look-ahead",
        0,
        "--set",
        "precision=bfloat16",
    ]
    assert enhance(tmp_path / "a.wav", tmp_path / "b.wav", *options).exit_code == 0
    assert asked == [(f"py:{__name__}:halve", "cpu", 4, 0, "bfloat16")]


def test_a_licence_is_shown_although_workers_load_the_model(tmp_path, monkeypatch, hub, capsys):
    release = RELEASES["reuse-realtime"]
    hub.put(release.repo_id, {"README.md": ""}, kind="model")
    weights = {"model.safetensors": (SHIPPED / "realtime.safetensors").read_bytes()}
    hub.repo(release.repo_id, "model").commits[release.revision] = weights
    monkeypatch.setattr(file_pool, "_TASK_FILES", 1)
    settings = EnhanceSettings(model="reuse-realtime", workers=2, device="cpu")
    assert not list(file_pool.enhance_all([], 2, 0, settings, print))
    assert "non-commercial" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("original", "link", "output", "flags"),
    [
        ("in/sub/a.wav", None, "in/sub", []),
        ("in/sub/deep/a.flac", None, "in/sub/../sub/deep", ["--format", "flac"]),
        ("raw/a.wav", ("in/more", "raw"), "raw", []),
        ("raw/a.wav", ("in/b.wav", "raw/a.wav"), "raw", []),
        ("in/sub/a.wav", ("out", "in/sub"), "out", []),
    ],
)
def test_overwrite_never_reaches_an_original(tmp_path, original, link, output, flags):
    write_tree(tmp_path, {"in/a.wav": noise(), "in/c.wav": noise(), original: noise(0.1, 1)})
    if link:
        (tmp_path / link[0]).symlink_to(tmp_path / link[1])
    before = (tmp_path / original).read_bytes()
    for _ in range(2):  # Its own results there are still replaced.
        result = enhance(tmp_path / "in", tmp_path / output, "--overwrite", *flags)
        assert result.stderr.count("would replace the input") == result.exit_code == 1
        assert (tmp_path / original).read_bytes() == before
