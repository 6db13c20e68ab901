"""Small finished outputs, written by the real store without Prefect or a model."""

import io

import numpy as np
import soundfile

from catalogs.store import examples
from catalogs.store.card import render_card
from catalogs.store.folder import OutputFolder
from catalogs.store.reader import CleanedCorpus, finished_run
from catalogs.store.run_file import RUN
from catalogs.store.schema import FORMAT_VERSION, Dropped, Kept, is_score, types_of, widen
from catalogs.store.shards import ShardWriter

SOURCE = {
    "name": "example",
    "description": "a JSONL manifest",
    "revision": None,
    "licence": "cc0-1.0",
    "citation": None,
    "url": None,
    "rehosting_forbidden": False,
}


def kept(id, waveform=None, rate=16000, **fields):
    """A row with half a second of tone unless given audio. Unknown fields become columns."""
    if waveform is None:
        waveform = 0.1 * np.sin(np.arange(rate // 2) * (0.05 + sum(id.encode()) % 97 / 500))
    flac = io.BytesIO()
    soundfile.write(flac, waveform, rate, format="FLAC")
    defaults = {"text": f"Text of {id}.", "language": "en", "source": f"{id}.wav"}
    scores = {"vqscore_before": 0.6, "vqscore_after": 0.7}
    fields = defaults | {"bandwidth": rate / 2} | scores | fields
    known = {name: fields.pop(name) for name in Kept.__dataclass_fields__ if name in fields}
    audio = known.pop("audio", flac.getvalue())
    return Kept(id, audio, len(waveform) / rate, rate, **known, columns=fields)


def cleaned_output(location, rows=None, dropped=(), rows_per_shard=100, **header):
    """Write an output at `location` and return `location`.

    `rows` and `dropped` are dicts of the arguments of `kept` and of `Dropped`.
    `header` replaces keys of run.json, such as `source`.
    """
    if rows is None:
        rows = [{"id": f"clip{index}"} for index in range(4)]
    rows = [kept(**row) for row in rows]
    columns = widen(types_of(row.columns) for row in rows)
    everything = rows + [Dropped(**{"source": f"{row['id']}.wav"} | row) for row in dropped]
    folder, markers = OutputFolder(location), []
    for start in range(0, len(everything), rows_per_shard):
        writer = ShardWriter(folder, f"{len(markers):06d}", "example", columns)
        shortlist = examples.Shortlist()
        for row in everything[start : start + rows_per_shard]:
            writer.add(row)
            if isinstance(row, Kept):
                waveform, rate = soundfile.read(io.BytesIO(row.audio), dtype="float32")
                shortlist.offer(row, waveform, waveform, waveform, rate)
        examples.store_examples(writer, shortlist.ranked())
        markers.append(writer.commit())
    header = {
        "format_version": FORMAT_VERSION,
        "speechwash": "0.1.0",
        "source": SOURCE,
        "model": {"name": "compact", "digest": "0" * 64},
        "settings": {"model": "compact", "guard": {"level": "signal"}},
        "source_columns": [name for name in columns if not is_score(name)],
        "timings": {"finished": "2027-01-01T00:00:00+00:00", "seconds": 1.0, "work_seconds": 1.0},
    } | header
    run = finished_run(header, markers, examples.gather_examples(folder, markers))
    folder.write("README.md", render_card(run, CleanedCorpus(folder, run).shards()).encode())
    folder.write_json(RUN, run, indent=1)
    return location
