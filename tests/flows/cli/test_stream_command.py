import io
import os
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

from catalogs.audio.encode import write_audio
from configs.errors import SpeechwashError
from enhancer import load
from enhancer.inference.stream import Stream
from enhancer.inference.stream_pcm import Pace, pipe_pcm, skip_backlog
from enhancer.weights.checkpoint import save_checkpoint
from flows.cli.app import build_app
from tests.support.causal import agreement_db, noise, random_causal_network, whole


@pytest.fixture(scope="module")
def network():
    return random_causal_network("compact", blocks=4)


@pytest.fixture
def model(network, tmp_path):
    save_checkpoint(network, tmp_path / "small.safetensors")
    return str(tmp_path / "small.safetensors")


@pytest.fixture
def run(monkeypatch):
    # The command owns its process; here it shares one.
    monkeypatch.setattr("torch.set_num_threads", lambda threads: None)
    monkeypatch.setattr("gc.freeze", lambda: None)

    def run(*arguments, stdin=b""):
        return CliRunner().invoke(build_app(), arguments, stdin, catch_exceptions=False)

    return run


def test_output_follows_input_through_a_live_pipe(network, model):
    pcm = (noise(4001) * 32768).astype("<i2")
    command = [sys.executable, "-m", "flows.cli", "stream", "--model", model, "--look-ahead", "0"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as process:
        # Two hops, and half a sample: the first hop must come back while the pipe is still open.
        process.stdin.write(pcm.tobytes()[:1281])
        process.stdin.flush()
        first = b""
        while len(first) < 640 and (part := os.read(process.stdout.fileno(), 4096)):
            first += part
        rest, said = process.communicate(pcm.tobytes()[1281:], timeout=600)
    assert (process.returncode, len(first)) == (0, 640), said
    assert b"exit 4, look-ahead 0: 40 ms" in said
    expected = whole(network, pcm.astype(np.float32) / 32768, 16_000, 4, 0).clip(-1, 1)
    assert agreement_db(expected, np.frombuffer(first + rest, "<i2") / 32768) > 60


def test_floats_at_another_rate_within_a_budget(run, network, model, monkeypatch):
    # However slow or busy this machine is, every setting is to fit.
    monkeypatch.setattr("enhancer.inference.latency.SUSTAINABLE_MS", np.inf)
    waveform = noise(1000)
    options = ["--sample-rate", "8000", "--encoding", "f32le", "--latency-ms", "1e9"]
    result = run(
        "stream", "--model", model, *options, "--exit-layer", "3", stdin=waveform.tobytes()
    )
    assert "exit 3, look-ahead 2" in result.stderr
    enhanced = np.frombuffer(result.stdout_bytes, "<f4")
    assert agreement_db(whole(network, waveform, 8000, 3, 2), enhanced) > 70


def test_no_input_gives_no_output(run, model):
    result = run("stream", "--model", model)
    assert (result.exit_code, result.stdout_bytes) == (0, b"")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--latency-ms", "30"], "No setting fits"),
        (["--latency-ms", "70", "--look-ahead", "2"], "No setting fits"),
        (["--exit-layer", "13"], "no exit layer 13"),
        (["--sample-rate", "16"], "sample rate"),
        (["--encoding", "mp3"], "s16le"),
        (["--model", "none"], "not a real-time model"),
    ],
)
def test_what_cannot_work_is_refused(run, model, options, message):
    with pytest.raises(SpeechwashError, match=message):
        run("stream", "--model", model, *options)


def test_a_wav_file_is_not_taken_for_samples(run, model):
    file = io.BytesIO()
    soundfile.write(file, noise(500), 44_100, format="WAV")
    with pytest.raises(SpeechwashError, match="WAV file, not raw PCM"):
        run("stream", "--model", model, stdin=file.getvalue())


@pytest.mark.parametrize("name", ["a.mp3", "a.m4a", "a.webm"])
def test_a_compressed_file_is_not_taken_for_samples(network, tmp_path, name):
    write_audio(tmp_path / name, noise(8000), 8000)
    with (tmp_path / name).open("rb") as file, pytest.raises(SpeechwashError, match="not raw PCM"):
        pipe_pcm(Stream(network, 8000), file, io.BytesIO(), "s16le", Pace(print))


def test_half_a_sample_is_reported_after_the_rest_is_written(network):
    sink = io.BytesIO()
    with pytest.raises(SpeechwashError, match="middle of a sample"):
        pipe_pcm(Stream(network, 8000), io.BytesIO(bytes(1001)), sink, "s16le", Pace(print))
    assert len(sink.getvalue()) == 1000


@pytest.mark.parametrize(
    "garbage",
    [
        noise(4000) * np.float32(1e30),
        (noise(4000) * 32768).astype("<i2"),
        noise(4000).astype(">f4"),
        noise(4000).astype("<f8") / 3,
    ],
    ids=["huge", "s16le", "f32be", "f64le"],
)
def test_what_is_not_f32le_is_an_error_and_nothing_non_finite_is_written(network, garbage):
    source, sink = io.BytesIO(garbage.tobytes()), io.BytesIO()
    with pytest.raises(SpeechwashError, match="Check that the input is f32le"):
        pipe_pcm(Stream(network, 8000), source, sink, "f32le", Pace(print))
    assert np.isfinite(np.frombuffer(sink.getvalue(), "<f4")).all()


@pytest.mark.parametrize("peak", [4, 2**15, 2**31])
def test_floats_in_the_range_of_integers_stream_to_finite_samples(peak):
    pcm, sink = np.sign(noise(4000)).astype("<f4") * peak, io.BytesIO()
    pipe_pcm(load("realtime").stream(16_000), io.BytesIO(pcm.tobytes()), sink, "f32le", Pace(print))
    written = np.frombuffer(sink.getvalue(), "<f4")
    assert len(written) == 4000 and np.isfinite(written).all()


def test_loud_output_clips_and_does_not_wrap(network):
    pcm, sink = np.sign(noise(800)).astype("<i2") * 32767, io.BytesIO()
    pipe_pcm(Stream(network, 8000), io.BytesIO(pcm.tobytes()), sink, "s16le", Pace(print))
    expected = whole(network, pcm.astype(np.float32) / 32768, 8000)
    assert np.abs(expected).max() > 1
    assert agreement_db(expected.clip(-1, 1), np.frombuffer(sink.getvalue(), "<i2") / 32768) > 60


def test_falling_behind_is_reported_but_not_for_every_frame():
    reports = []
    pace = Pace(reports.append)
    for compute in [0.005] * 500 + [0.08] + [0.005] * 100:
        pace.add(0.02, compute)
    assert not reports
    for _ in range(400):
        pace.add(0.02, 0.025)
    assert len(reports) == 2
    assert reports[0].startswith("Falling behind: 10")


def test_live_skips_what_waits_in_a_pipe_but_never_a_file(tmp_path):
    read_end, write_end = os.pipe()
    with os.fdopen(read_end, "rb") as source, os.fdopen(write_end, "wb", buffering=0) as recorder:
        recorder.write(bytes(6000))
        assert skip_backlog(source, "s16le") == 3000
        recorder.write(b"next")
        assert source.read1() == b"next"
    (tmp_path / "speech.raw").write_bytes(bytes(6000))
    with (tmp_path / "speech.raw").open("rb") as source:
        assert (skip_backlog(source, "s16le"), len(source.read())) == (0, 6000)


def test_export_model(run, model, tmp_path):
    dest = tmp_path / "new folder" / "pruned.safetensors"
    result = run("export-model", str(dest), "--model", model, "--look-ahead", "1")
    assert "exit 4, look-ahead 1" in result.stdout
    assert "exit 4, look-ahead 1" in run("stream", "--model", str(dest)).stderr
