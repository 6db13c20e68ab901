"""A first run as a new user makes it. `.ci/newest` repeats it on the newest Python."""

import io
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from catalogs.audio.encode import write_audio
from catalogs.store.reader import open_output
from tests.support.speech import noisy_clips


def test_compressed_files_are_cleaned_by_the_shipped_model(tmp_path):
    clips = dict(zip(["a.mp3", "b.mp3", "c.m4a", "d.webm"], noisy_clips(), strict=False))
    for name, (waveform, rate, text) in clips.items():
        write_audio(tmp_path / "in" / name, waveform, rate)
        (tmp_path / "in" / name).with_suffix(".txt").write_text(text)
    command = [sys.executable, "-m", "flows.cli", "clean", tmp_path / "in", tmp_path / "out"]
    subprocess.run([*command, "--guard", "signal", "--workers", "1"], check=True)
    rows = {row["source"]: row for row in open_output(tmp_path / "out").rows()}
    assert rows.keys() == clips.keys()
    assert sum(row["outcome"] == "enhanced" for row in rows.values()) >= 3
    for name, (waveform, rate, text) in clips.items():
        stored, stored_rate = soundfile.read(io.BytesIO(rows[name]["audio"]["bytes"]))
        assert rows[name]["text"] == text
        assert len(stored) / stored_rate == pytest.approx(len(waveform) / rate, abs=0.1)
        assert np.abs(stored).max() > 0.01
