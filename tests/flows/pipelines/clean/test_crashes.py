import os

import numpy as np
import pytest
import soundfile

from catalogs.audio.isolated import CRASHES, DecoderStopped, IsolatedDecoder
from catalogs.clip import AudioRef
from flows.pipelines.clean import CleaningFailed
from tests.support.cleaning import RATE, dropped_of, rows_of

# Stands in for a fault in a decoder: each new process signals itself on opening such a file.
FAULTY = """
import os, resource, sys

def on_event(event, arguments):
    if event == "open" and (number := SIGNALS.get(os.path.basename(str(arguments[0])))):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.kill(os.getpid(), number)

SIGNALS = {"segfault.wav": 11, "segfault-long.wav": 11, "killed.wav": 9}
sys.addaudithook(on_event)
"""


@pytest.fixture(autouse=True)
def faulty_decoder(tmp_path, monkeypatch):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(FAULTY)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)


def test_a_file_that_crashes_the_decoder_is_dropped_alone(clean, corpus, out):
    """One crashes the listing and then a shard; the other, the cutting of a long recording."""
    for name, stated in (("segfault", {}), ("segfault-long", {"duration": 100})):
        soundfile.write(corpus.folder / f"{name}.wav", np.full(RATE, 0.1), RATE)
        corpus.rows = {name: {"audio_filepath": f"{name}.wav"} | stated} | corpus.rows
    corpus.save()
    clean(corpus.manifest, out, "executor.workers=1", "source.limit=4", inline=False)
    assert dropped_of(out) == dict.fromkeys(["segfault", "segfault-long"], CRASHES)
    assert list(rows_of(out)) == ["c0", "c1"]


def test_a_kill_is_not_blamed_on_the_file(tmp_path):
    soundfile.write(tmp_path / "killed.wav", np.full(RATE, 0.1), RATE)
    with pytest.raises(DecoderStopped, match="SIGKILL"):
        IsolatedDecoder().crashes_on(AudioRef(str(tmp_path / "killed.wav")))


def test_a_model_that_crashes_costs_no_clip(clean, corpus, out, diary):
    trap = diary.trap("segfault", 1)
    few = ("executor.workers=1", "source.limit=2", "executor.retries=0")
    with pytest.raises(CleaningFailed, match="SIGSEGV"):
        clean(corpus.manifest, out, *few, inline=False)
    trap.unlink()
    clean(corpus.manifest, out, *few)
    assert (list(rows_of(out)), dropped_of(out)) == (["c0", "c1"], {})
