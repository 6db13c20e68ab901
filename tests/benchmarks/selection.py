"""Selection and the table of clips on a large output: python -m tests.benchmarks.selection FOLDER

The output is made up, in files of ten minutes as `clean` writes them, with a byte for audio.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa

from catalogs.store import schema
from catalogs.store.folder import OutputFolder
from catalogs.store.reader import finished_run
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
