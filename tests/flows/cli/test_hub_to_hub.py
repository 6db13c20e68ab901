"""The whole command, with its Prefect server and workers, from one repository to another."""

import io
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import soundfile

from catalogs.audio.encode import flac_bytes
from tests.support.hub import READ_TOKEN, WRITE_TOKEN
from tests.support.network import Watch
from tests.support.speech import noisy_clips


def test_a_hub_corpus_is_cleaned_and_published_without_a_trace_of_the_token(hub, tmp_path):
    speech = noisy_clips()[:4]
    for code, some in {"nl_nl": speech[:2], "it_it": speech[2:]}.items():
        rows = [
            {
                "audio": {"bytes": flac_bytes(w, rate), "path": None},
                "raw_transcription": text,
                "gender": 1,
            }
            for w, rate, text in some
        ]
        file = io.BytesIO()
        pq.write_table(pa.Table.from_pylist(rows), file)
        sha = hub.put("google/fleurs", {f"parquet-data/{code}/train-0.parquet": file.getvalue()})

    watch = Watch(tmp_path)

    def clean():
        command = ["clean", "fleurs", "out", "--language", "nl,it", "--publish", "tester/washed"]
        options = ["--model", "none", "--guard", "off", "--workers", "1"]
        done = subprocess.run(
            [sys.executable, "-m", "flows.cli", *command, *options],
            cwd=tmp_path,
            env=watch.environment | {"PREFECT_HOME": str(tmp_path / "prefect")},
            capture_output=True,
            text=True,
        )
        return done.returncode, done.stdout + done.stderr

    hub.log_in(READ_TOKEN)
    status, said = clean()
    assert (status, "read-only" in said, "Traceback" in said) == (1, True, False), said
    assert not (tmp_path / "out").exists()

    hub.log_in(WRITE_TOKEN)
    status, said = clean()
    assert status == 0, said
    started = {line for line in watch.seen() if line.startswith("started")}
    assert {"started flows.runtime.workers", "started flows.runtime.local_server"} <= started
    assert watch.seen() - started == {"loopback"}
    assert not list(hub.home.rglob("*.parquet"))
    files = [path for root in (tmp_path, hub.home) for path in root.rglob("*") if path.is_file()]
    published = hub.repo("tester/washed").files
    for content in [said.encode(), *(path.read_bytes() for path in files), *published.values()]:
        assert WRITE_TOKEN.encode() not in content
    assert sha in published["README.md"].decode()

    italian = hub.load_dataset("tester/washed", "it")["train"]
    assert "gender" not in italian.column_names
    for row, (waveform, _, text) in zip(italian, speech[2:], strict=True):
        assert row["text"] == text
        stored, _ = soundfile.read(io.BytesIO(row["audio"]["bytes"]))
        np.testing.assert_allclose(stored, waveform, atol=1e-4)
