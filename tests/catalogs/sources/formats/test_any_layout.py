"""What holds for every reader, on corpora drawn from a seed."""

import gzip
import json
import random

import numpy as np
import pytest

from catalogs.audio.decode import UnreadableAudio, read_audio
from catalogs.sources.listing import SourceError
from tests.support.corpora import RATE, encoded, jsonl, listed, noise, parquet, tar, write_tree

PIECES = [*"ab é語,;'\"\\#{}/", "NA", "007", "=SUM(", "<script>", ".wav"]


def draw(seed):
    choose = random.Random(seed)
    return [
        {
            "id": f"{choose.choice(['', 'é', 'NA'])}{number:03}",
            "text": f"x {''.join(choose.choices(PIECES, k=choose.randrange(9)))} y",
            "speaker": choose.choice(["007", "null", "Zoë"]),
            "sound": noise(choose.randrange(1, 200) / RATE, number),
        }
        for number in choose.sample(range(99), choose.randrange(2, 9))
    ]


def lines(pattern, rows):
    return "".join(pattern.format(**row) + "\n" for row in rows)


def labels(row):
    return {name: row[name] for name in ("id", "text", "speaker")}


def cut(row):
    span = {"start": 0, "duration": len(row["sound"]) / RATE, "channel": 0}
    source = {"type": "file", "channels": [0], "source": f"wavs/{row['id']}.wav"}
    recording = {"sources": [source], "duration": span["duration"]}
    return span | {"supervisions": [span | labels(row)], "recording": recording}


def lists_of(rows):
    """For each layout, the files that list the rows."""
    named = [labels(row) | {"path": f"wavs/{row['id']}.wav"} for row in rows]
    held = [labels(row) | {"audio": {"bytes": encoded(row["sound"])}} for row in rows]
    members = {}
    for row in rows:
        members[f"{row['id']}.wav"] = encoded(row["sound"])
        members[f"{row['id']}.json"] = json.dumps(labels(row))
    return {
        "jsonl": {"manifest.jsonl": jsonl(*named)},
        "gzip": {"manifest.jsonl.gz": gzip.compress(jsonl(*named).encode(), mtime=0)},
        "array": {"manifest.json": json.dumps(named, indent=1)},
        "tsv": {"metadata.tsv": "id\tspeaker\ttext\n" + lines("{id}\t{speaker}\t{text}", rows)},
        "piper": {"metadata.csv": "id|speaker|text\n" + lines("{id}|{speaker}|{text}", rows)},
        "lhotse": {"cuts.jsonl": jsonl(*map(cut, rows))},
        "kaldi": {
            "wav.scp": lines("{id} wavs/{id}.wav", rows),
            "text": lines("{id} {text}", reversed(rows)),
            "utt2spk": lines("{id} {speaker}", rows),
        },
        "parquet": {"a.parquet": parquet({name: [row[name] for row in held] for name in held[0]})},
        "webdataset": {"a.tar": tar(members)},
    }


def write(folder, rows, layout, files):
    if layout not in ("parquet", "webdataset"):
        files = files | {f"wavs/{row['id']}.wav": row["sound"] for row in rows}
    return write_tree(folder / layout, files)


@pytest.mark.parametrize("seed", range(8))
def test_every_layout_gives_the_same_clips(tmp_path, seed):
    rows = draw(seed)
    for layout, files in lists_of(rows).items():
        clips = listed(write(tmp_path, rows, layout, files))
        assert [labels(vars(clip)) for clip in clips] == list(map(labels, rows)), layout
        for clip, row in zip(clips, rows, strict=True):
            assert np.array_equal(read_audio(clip.audio)[0], row["sound"]), layout


def damaged(content, choose):
    data = bytearray(content.encode() if isinstance(content, str) else content)
    for _ in range(choose.randrange(1, 4)):
        at = choose.randrange(len(data) + 1)
        stray = choose.choice([b"", b"\n", b'"', b"\xe9", b"-", b"[", b"null", data[:40]])
        data[at : at + choose.choice([0, 1, 1, 5, len(data)])] = stray
    return bytes(data)


@pytest.mark.parametrize("seed", [*range(24), 290])
def test_a_damaged_list_gives_clips_with_ids_of_their_own_or_a_message(tmp_path, seed):
    rows, choose = draw(seed), random.Random(seed)
    for layout, files in lists_of(rows).items():
        name = choose.choice(list(files))
        folder = write(tmp_path, rows, layout, files | {name: damaged(files[name], choose)})
        try:
            clips = listed(folder)
        except SourceError as error:
            assert str(tmp_path) in str(error) or name in str(error) or "no clips" in str(error)
            continue
        assert len({clip.id for clip in clips}) == len(clips) > 0
        for clip in (clip for clip in clips if not clip.problem):
            try:
                assert len(read_audio(clip.audio)[0])
            except UnreadableAudio as error:
                assert str(tmp_path) not in error.reason
