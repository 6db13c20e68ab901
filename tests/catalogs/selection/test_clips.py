"""One selection, through export, publish, serve and tts compare."""

import io
import json
import shutil
from collections import Counter, defaultdict

import numpy as np
import pyarrow.parquet as pq
import pytest
import soundfile
from typer.testing import CliRunner

from catalogs.exports.export import export
from catalogs.selection.clips import select, table_for
from catalogs.selection.decisions import CorrectText, Keep, Reject, UseTake, store_take
from catalogs.selection.errors import SelectionError
from catalogs.selection.table import ClipTable
from catalogs.store.folder import OutputError
from catalogs.store.reader import open_output
from configs.errors import SettingsError
from configs.exporting import ExportSettings
from configs.selection import SelectionSettings
from flows.cli.app import build_app
from tests.support.experiments import smoke, write_manifest
from tests.support.outputs import cleaned_output, kept

REPO = "tester/washed"
OURS = ["overlap", "duplicate_of", "text_spoken", "cer", "text_origin"]
BLIP = 0.1 * np.sin(np.arange(360))  # At a rate of 100 Hz, it lasts a thousandth of an hour.
AUDIO = kept("blip", BLIP, 8000).audio


def output(folder, rows, dropped=(), **header):
    rows = [{"waveform": BLIP, "rate": 100, "audio": AUDIO} | row for row in rows]
    theirs = ["age"] * any("age" in row for row in rows)
    return cleaned_output(
        folder, rows, dropped, 50, own_columns=OURS, source_columns=theirs, **header
    )


def corpus(clips, speakers):
    """Growing it leaves the first rows as they are. Speakers arrive one after another."""
    random, rows = np.random.default_rng(0), []
    for n in range(clips):
        mos, overlap, voice = random.random(3)
        rows.append(
            {
                "id": f"c{n}",
                "speaker": f"reader{int(voice * speakers(n))}",
                "text": ["Sentence {}.", "SENTENCE, {}!"][n % 2].format(n // 2),
                "mos_before": 2.0,
                "mos_after": 3.5 + 1.5 * mos,
                "overlap": 0.2 * (overlap < 0.1),
                "duplicate_of": f"c{n - 7}" if n % 10 == 9 else None,
                "age": 20 + n % 50,
            }
        )
    return rows


def speechwash(*arguments):
    result = CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def chosen(out, **choices):
    """Each clip's split."""
    settings = SelectionSettings(**choices)
    with table_for(open_output(out), settings) as table:
        selection = select(table, settings)
        selection.remember_splits()
        return {
            table.row(table.starts[table.files.index(piece.file)] + row)["id"]: piece.split
            for piece in selection.pieces
            for row in piece.rows.tolist()
        }


def exported(dest):
    return {
        entry["id"]: entry | {"split": path.name.partition("_")[0]}
        for path in dest.glob("*_manifest.jsonl")
        for entry in map(json.loads, path.read_text().splitlines())
    }


def published(hub):
    rows = [
        row | {"split": path.split("/")[2]}
        for path, content in hub.repo(REPO).files.items()
        if path.endswith(".parquet")
        for row in pq.read_table(io.BytesIO(content)).to_pylist()
    ]
    assert len({row["id"] for row in rows}) == len(rows)
    return {row["id"]: row for row in rows}


def splits_of(rows):
    return {name: row["split"] for name, row in rows.items()}


def shared(rows, splits, key):
    seen = defaultdict(set)
    for row in rows:
        if row["id"] in splits:
            seen[key(row)].add(splits[row["id"]])
    return [value for value, some in seen.items() if len(some) > 1]


def test_export_and_publish_give_the_same_clips(hub, tmp_path):
    rows = corpus(300, lambda n: 20)
    out = output(tmp_path / "out", rows)
    flags = ["--where", "mos_after > 4 and overlap = 0", "--splits", "98/1/1"]
    flags += ["--best-hours", 0.08, "--speaker-hours", 0.005]
    expected, counts = [], Counter()
    for row in sorted(rows, key=lambda row: -row["mos_after"]):
        if row["mos_after"] > 4 and not row["overlap"] and not row["duplicate_of"]:
            counts[row["speaker"]] += 1
            expected += [row["id"]] * (counts[row["speaker"]] <= 5)
    assert len(expected) > 80

    before = sorted(tmp_path.rglob("*"))
    listing = speechwash("export", out, tmp_path / "to", "--format", "nemo", *flags, "--dry-run")
    assert sorted(tmp_path.rglob("*")) == before
    lines = [" ".join(line.split()) for line in listing.splitlines()]
    assert "not a later copy of another clip 0.2700 270 20" in lines
    assert "the best 0.08 h by mos_after 0.0800 80 20" in lines
    assert listing in speechwash("publish", out, REPO, *flags, "--dry-run")
    assert listing in speechwash("tts", "compare", "x", out, tmp_path / "x", *flags, "--dry-run")

    copy = shutil.copytree(out, tmp_path / "copy")  # They agree without the record of splits.
    speechwash("export", out, tmp_path / "to", "--format", "nemo", *flags)
    speechwash("publish", copy, REPO, *flags)
    splits = splits_of(exported(tmp_path / "to"))
    assert splits == splits_of(published(hub))
    assert splits.keys() == set(expected[:80])
    assert set(splits.values()) == {"train", "validation", "test"}
    assert not shared(rows, splits, lambda row: row["speaker"])
    assert hub.load_dataset(REPO).num_rows == Counter(splits.values())
    card = hub.repo(REPO).files["README.md"].decode()
    assert "80 clips of speech" in card and "mos\\_after \\> 4" in card and "98/1/1" in card
    assert "Text: 80 clips with" in card and "- Copies" not in card

    assert "Speakers: 20, with up to 18 s each" in card and "Copies" not in card.split("```")[0]

    assert "up to date" in speechwash("publish", copy, REPO, *flags)
    speechwash("publish", copy, REPO, "--where", "mos_after < 3.7")
    others = {row["id"] for row in rows if row["mos_after"] < 3.7 and not row["duplicate_of"]}
    assert splits_of(published(hub)) == dict.fromkeys(others, "train")


@pytest.mark.parametrize(
    ("speakers", "method"),
    [(lambda n: 9 + n // 40, "speaker"), (lambda n: 3 if n < 200 else 30, "sentence")],
)
@pytest.mark.parametrize("shares", ["98/1/1", "60/20/20"])
def test_a_clip_keeps_its_split_as_the_corpus_grows(tmp_path, speakers, method, shares):
    rows, asked = corpus(300, speakers), {"splits": shares, "include": "copies"}
    small = chosen(output(tmp_path, rows[:200]), **asked)
    large = chosen(output(tmp_path, rows[::-1]), **asked)
    assert small.items() <= large.items() and len(large) >= 270
    assert set(small.values()) == {"train", "validation", "test"}
    assert not shared(rows, large, lambda row: row["duplicate_of"] or row["id"])
    assert any(row["duplicate_of"] and row["id"] in large for row in rows)
    keys = {"speaker": lambda row: row["speaker"], "sentence": lambda row: int(row["id"][1:]) // 2}
    assert not shared(rows, large, keys[method])
    narrower = chosen(tmp_path, splits=shares, where="mos_after > 4", split_by=method)
    assert narrower.items() <= large.items()


def test_renaming_moves_no_one_and_merging_keeps_a_voice_in_one_split(tmp_path):
    rows = corpus(100, lambda n: 12)
    before = chosen(output(tmp_path, rows), splits="70/30")
    voice = {before[row["id"]]: row["speaker"] for row in rows if row["id"] in before}
    with ClipTable(open_output(tmp_path)) as table:
        table.decide(table.renaming(voice["test"], "Anna"))
        assert chosen(tmp_path, splits="70/30") == before
        table.decide(table.renaming(voice["train"], "Anna"))
    assert set(chosen(tmp_path, splits="70/30", speakers="Anna").values()) != {"test"}
    merged = chosen(tmp_path, splits="70/30")
    assert {merged.get(r["id"], "train") for r in rows if r["speaker"] in voice.values()} == {
        "train"
    }
    (tmp_path / "splits/70-30.json").write_text("{")
    with pytest.raises(OutputError, match="damaged"):
        chosen(tmp_path, splits="70/30")


def test_a_main_voice_is_not_held_out_and_clips_without_labels_are_split(tmp_path):
    for host in range(4):
        rows = [{"id": f"c{n}", "speaker": f"s{n if n < 10 else host}"} for n in range(100)]
        assert chosen(output(tmp_path / str(host), rows), splits="60/40")["c99"] == "train"
    rows = [{"id": f"c{n}", "text": None} for n in range(200)]
    counts = Counter(chosen(output(tmp_path / "bare", rows), splits="3/1").values())
    assert 30 < counts["test"] < 70


def test_what_is_left_out_unless_asked_for(tmp_path):
    poor = {"outcome": "original", "reason": "speech_missing", "mos_after": 2.0}
    rows = [
        {"id": "good", "mos_after": 4.0},
        {"id": "copy", "mos_after": 4.0, "duplicate_of": "good"},
        {"id": "rejected", "mos_after": 4.0},
        {"id": "poor"} | poor,
        {"id": "vouched"} | poor,
        {"id": "converted"} | poor | {"reason": "no_model"},
        {"id": "fair"} | poor | {"mos_after": 3.5},
    ]
    out = output(tmp_path / "out", rows)
    with ClipTable(open_output(out)) as table:
        table.decide(Reject(clip="rejected"))
        table.decide(Keep(clip="vouched"))
        table.decide(Reject(clip="gone"))
    usual = {"good", "vouched", "converted", "fair"}
    said = speechwash("export", out, tmp_path / "to", "--format", "nemo")
    assert exported(tmp_path / "to").keys() == usual
    assert "reverted and still poor (1)" in said and "such as gone" in said
    for name, clip in {"copies": "copy", "poor": "poor", "rejected": "rejected"}.items():
        assert chosen(out, include=name).keys() == usual | {clip}


def test_an_old_output_is_not_judged_by_its_sources_columns(tmp_path):
    rows = [{"id": n, "duplicate_of": "x", "text_spoken": "x", "speaker": "s"} for n in "ab"]
    out = cleaned_output(tmp_path / "out", [rows[0], rows[1] | {"vqscore_after": 0.9}])
    export(out, tmp_path / "to", ExportSettings(format="ljspeech"))
    assert (tmp_path / "to/metadata.csv").read_text().endswith("b|Text of b.|Text of b.\n")
    with pytest.raises(SelectionError, match=r"no score 'mos_after'.*--rank-by"):
        chosen(out, best_hours=1)
    assert list(chosen(out, best_hours=0.0002, rank_by="vqscore_after")) == ["b"]
    assert list(chosen(out, speaker_hours=0.0002)) == ["a"]


def test_a_score_that_most_clips_lack_is_refused_unless_that_is_dealt_with(tmp_path):
    out = output(tmp_path, [{"id": "a", "cer": 0.5, "mos_after": 4.0}, {"id": "b"}, {"id": "c"}])
    for choice in {"where": "not cer > 0.1"}, {"min_scores": {"mos": 3}}, {"best_hours": 1}:
        with pytest.raises(SelectionError, match="2 of 3 clips have no"):
            chosen(out, **choice)
    assert list(chosen(out, where="cer is null or cer < 0.1")) == ["b", "c"]
    assert list(chosen(out, where="cer is not null and cer > 0.1")) == ["a"]


@pytest.mark.parametrize("shares", ["98", "1/1/1/1", "0/1", "a/b", "9/-1", "nan/1"])
def test_shares_that_make_no_sense_are_refused(shares):
    with pytest.raises(SettingsError, match="98/1/1"):
        speechwash("export", "out", "to", "--format", "nemo", "--splits", shares)


def test_nothing_private_leaves_with_the_selection(hub, tmp_path):
    out = output(tmp_path / "out", corpus(50, lambda n: 3))
    where = "age < 6543 and text not like '%Smithson%' and speaker != 'Jones' -- Secret"
    flags = ["--where", where, "--where", "language = 'en' and 'Hidden' != ''"]
    speechwash("publish", out, REPO, *flags)
    speechwash("export", out, tmp_path / "to", "--format", "nemo", *flags)
    card = hub.repo(REPO).files["README.md"].decode()
    assert card.count("not stated here") == 4 and "'en'" in card
    for word in "6543", "Smithson", "Jones", "Secret", "Hidden":
        assert (
            word
            not in card + (tmp_path / "to/.speechwash-export.jsonl").read_text().splitlines()[0]
        )
    speechwash("publish", out, REPO, *flags, "--columns", "age")
    assert b"6543" in hub.repo(REPO).files["README.md"]


def test_a_copy_does_not_name_the_outside_folder_of_its_recording(hub, tmp_path):
    first = {"id": "home/annika/a", "source": "../home/annika/a.wav"}
    rows = [first, {"id": "b", "duplicate_of": first["id"], "language": "nl"}]
    speechwash("publish", output(tmp_path, rows, format_version=1), REPO, "--include", "copies")
    there = published(hub)
    assert "annika" not in "".join(there) and there["b"]["duplicate_of"] in there


def test_decisions_hold_in_export_publish_and_the_experiment(hub, tmp_path):
    from tts_eval.data.pairing import pair_corpora

    said = {"text": "It is 5.", "text_spoken": "It is five.", "speaker": "s", "cer": 0.2}
    rows = [{"id": name, "mos_before": 2.5, "mos_after": 4.0} | said for name in "abcd"]
    out = output(tmp_path / "out", rows, [{"id": "e", "reason": "too_short", "language": "nl"}])
    speechwash("publish", out, REPO)
    flac = kept("other", rate=8000).audio
    with ClipTable(open_output(out)) as table:
        labels = {"text": "Back.", "speaker": "s"}
        table.decide(Reject(clip="a"))
        table.decide(UseTake(clip="b", take=(take := store_take(table.corpus, flac, "original"))))
        table.decide(CorrectText(clip="c", text="Mended."))
        table.decide(Keep(clip="e", take=store_take(table.corpus, flac, "enhanced", None, labels)))
        table.decide(table.renaming("s", "Anna"))
    speechwash("publish", out, REPO)
    speechwash("export", out, tmp_path / "to", "--format", "nemo")
    there, here = published(hub), exported(tmp_path / "to")
    texts = {"b": "It is 5.", "c": "Mended.", "d": "It is 5.", "e": "Back."}
    for result in there, here:
        assert {name: row["text"] for name, row in result.items()} == texts
        assert {row["speaker"] for row in result.values()} == {"Anna"}
        assert (result["b"]["outcome"], result["b"]["mos_after"]) == ("original", 2.5)
    for name in "be":
        assert there[name]["audio"]["bytes"] == (tmp_path / f"to/audio/{name}.flac").read_bytes()
        assert there[name]["audio"]["bytes"] == flac
    assert (there["c"]["text_spoken"], there["c"]["cer"], there["e"]["language"]) == (
        None,
        None,
        "nl",
    )
    assert "normalized_text" not in here["c"] and here["d"]["normalized_text"] == "It is five."
    assert not any("review" in path for path in hub.repo(REPO).files)
    assert "decision" not in there["b"] and "decision" not in here["b"]

    original = [{"id": name, "text": "It is 5."} for name in "abcd"] + [
        {"id": "e", "text": "Back."}
    ]
    sides = {"original": write_manifest(tmp_path / "original", original), "enhanced": str(out)}
    paired = {c.id: c for c in pair_corpora([sides], smoke("selection.splits=1/1")).clips}
    assert {name: clip.text for name, clip in paired.items()} == texts
    assert {name: clip.split for name, clip in paired.items()} == chosen(out, splits="1/1")
    assert paired["b"].audio["enhanced"].path.endswith(take.path)

    output(out, rows, settings={"output": {"sample_rate": 16000}})  # As by a redo.
    export(out, tmp_path / "again", ExportSettings(format="nemo"))
    assert soundfile.info(tmp_path / "again/audio/b.flac").samplerate == 16000
    (out / take.path).write_bytes(flac[:-1])
    with pytest.raises(OutputError, match="chosen for b, is missing or damaged"):
        export(out, tmp_path / "again", ExportSettings(format="nemo"))


@pytest.mark.parametrize(
    ("format", "index", "wanted"),
    [
        ("ljspeech", "metadata.csv", "a|It is 5.|It is five.\n"),
        ("piper", "metadata.csv", "a|It is five.\n"),
        ("audiofolder", "train/metadata.jsonl", '"text_spoken": "It is five."'),
        ("nemo", "fastpitch/train.manifest", '"normalized_text": "It is five."'),
    ],
)
def test_trainers_get_the_text_as_it_is_said(tmp_path, format, index, wanted):
    out = output(tmp_path / "out", [{"id": "a", "text": "It is 5.", "text_spoken": "It is five."}])
    export(out, tmp_path / "to", ExportSettings(format=format))
    assert wanted in (tmp_path / "to" / index).read_text()


def test_serve_takes_the_same_settings_and_flags(tmp_path):
    output(tmp_path / "out", corpus(50, lambda n: 3))
    publish = {"repo": REPO, "where": "overlap = 0", "splits": "90/10"}
    entry = {"source": "in", "output": "out", "every": "1d", "settings": {"publish": publish}}
    (tmp_path / "serve.yaml").write_text(json.dumps({"corpora": {"mine": entry}}))
    flags = ["--where", "overlap = 0", "--splits", "90/10", "--best-hours", 0.02, "--dry-run"]
    listing = speechwash("export", tmp_path / "out", "to", "--format", "nemo", *flags)
    assert listing in speechwash("serve", tmp_path / "serve.yaml", *flags[4:])
    with pytest.raises(SettingsError, match=r"corpora\.mine: Cannot use the condition"):
        speechwash("serve", tmp_path / "serve.yaml", "--where", "overlap =", "--dry-run")
