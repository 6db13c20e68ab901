"""Selection and the table of clips on a large output: python -m tests.benchmarks.selection FOLDER

The output is made up, in files of ten minutes as `clean` writes them, with a byte for audio.
Times are processor time, so run it on one core.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa

from catalogs.selection.decisions import Reject, Undo
from catalogs.selection.index import INDEX, update_index
from catalogs.selection.table import ClipTable
from catalogs.store import schema
from catalogs.store.folder import OutputFolder
from catalogs.store.reader import finished_run, open_output
from catalogs.store.run_file import write_run
from catalogs.store.shards import Marker, write_table
from tests.support.outputs import SOURCE

ROWS_PER_FILE = 100
NUMBERS = [
    "mos_before",
    "mos_after",
    "vqscore_before",
    "vqscore_after",
    "snr_before",
    "c50_before",
    "bandwidth_before",
    "music_before",
    "overlap",
    "pitch",
    "pitch_std",
    "speaking_rate",
    "cer",
]
TEXTS = ["text_spoken", "heard", "heard_language", "model", "duplicate_of"]
COLUMNS = dict.fromkeys(NUMBERS, "float64") | dict.fromkeys(TEXTS, "string")


def make_output(location: Path, rows: int) -> None:
    random, folder, markers = np.random.default_rng(0), OutputFolder(location), []
    words = ["".join(random.choice(list("etaoinshrdlu"), 2 + n % 7)) for n in range(5000)]
    stored = schema.build_schema(COLUMNS)
    for number in range(rows // ROWS_PER_FILE):
        size, speaker = ROWS_PER_FILE, f"reader_{number // 3:05d}"
        ids = [f"{speaker}/chapter_{number:06d}_{row:08d}" for row in range(size)]
        picks = random.integers(len(words), size=(size, 14)).tolist()
        texts = [" ".join([words[word] for word in line]) for line in picks]
        values = {name: random.uniform(1, 5, size) for name in NUMBERS}
        values |= dict.fromkeys(("text", "text_spoken", "heard"), texts) | {
            "id": ids,
            "source": [f"{name}.mp3" for name in ids],
            "duration": random.uniform(2, 10, size),
            "overlap": 0.3 * (random.random(size) < 0.05),
            "duplicate_of": [None] * (size - 1) + ids[:1],
        }
        same = {
            "audio": {"bytes": b"0", "path": ""},
            "speaker": speaker,
            "language": "en",
            "heard_language": "en",
            "sample_rate": 24000,
            "bandwidth": 11000.0,
            "outcome": "enhanced",
            "reason": None,
            "guard": "signal",
            "model": "compact@0123456789ab",
        }
        values |= {name: [value] * size for name, value in same.items()}
        about = {"language": "en", "split": "train", "seconds": values["duration"].sum()}
        stem = f"data/en/train/{number:06d}-000"
        file = write_table(folder, stem, pa.table(values, stored), **about)
        amount = {"clips": size, "seconds": file.seconds}
        tally = {"amounts": {"en": {"enhanced": {"": amount}}}}
        markers.append(Marker(f"{number:06d}", "", COLUMNS, [file], tally=tally))
    header = {
        "format_version": schema.FORMAT_VERSION,
        "speechwash": "0.1.0",
        "source": SOURCE,
        "model": {"name": "compact", "digest": "0" * 64},
        "settings": {},
        "source_columns": [],
        "own_columns": list(COLUMNS),
        "timings": {},
    }
    write_run(folder, finished_run(header, markers))


def command(name: str, *arguments: str) -> None:
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    assert status == 0
    seconds = used.ru_utime + used.ru_stime
    print(f"{name}: {seconds:.1f} s, {used.ru_maxrss / 1e3:.0f} MB", flush=True)


def timed(name: str, function, *arguments, **named):
    started = time.process_time()
    result = function(*arguments, **named)
    print(f"{name}: {time.process_time() - started:.2f} s", flush=True)
    return result


def selecting(out: Path) -> None:
    export = ["-m", "flows.cli", "export", str(out), "to", "--format", "nemo", "--dry-run"]
    export += ["--where", "mos_after > 4 and overlap = 0", "--splits", "98/1/1"]
    export += ["--best-hours", "20", "--speaker-hours", "0.5"]
    shutil.rmtree(out / INDEX, ignore_errors=True)
    command("Selecting, without the index", *export)
    timed("Making the index", update_index, open_output(out))
    command("Selecting", *export)
    command("Selecting, split by sentence", *export, "--set", "split_by=sentence")


def browsing(out: Path) -> None:
    table = timed("Opening the table", lambda: ClipTable(open_output(out)))
    first = timed("The first page", table.page).rows[0]
    decisions = [Reject(clip=first["id"]), table.renaming(first["speaker"], "Anna")]
    for decision in decisions:
        timed("A decision", table.decide, decision)
    timed("A filter", table.page, "mos_after > 4 and overlap = 0")
    timed("Sorting all", table.page, order_by="pitch")
    timed("Searching all", table.page, search="tao")
    for _ in decisions:
        table.decide(Undo())


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    if not options.folder.exists():
        make_output(options.folder, options.rows)
    selecting(options.folder)
    browsing(options.folder)
