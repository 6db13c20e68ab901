"""The table of clips, its conditions, and the decisions that it applies."""

import json

import duckdb
import pytest

from catalogs.selection import index
from catalogs.selection.conditions import connect
from catalogs.selection.decisions import (
    DECISIONS,
    CorrectText,
    Keep,
    Reject,
    Undo,
    UseTake,
    append_decision,
    read_decisions,
    store_take,
)
from catalogs.selection.errors import SelectionError
from catalogs.selection.table import ClipTable
from catalogs.store.folder import OutputError, OutputFolder
from catalogs.store.reader import CleanedCorpus, open_output
from tests.support.outputs import cleaned_output, kept

ROWS = [
    {"id": "a", "speaker": "voice_0001", "mos_before": 2.0, "mos_after": 4.5, "Text": "theirs"},
    {"id": "b", "speaker": "voice_0002", "mos_before": 3.0, "mos_after": float("nan")},
    {"id": "c", "speaker": "voice_0002", "outcome": "original", "mos_after": 2.0, "split": "test"},
    {"id": "d", "speaker": "anna", "text": "Привет, it's 100%", "mos_after": 4.1},
]
DROPPED = [{"id": "e", "reason": "too_short", "detail": "0.1 s", "duration": 0.1}]


@pytest.fixture
def table(tmp_path):
    with ClipTable(open_output(cleaned_output(tmp_path / "out", ROWS, DROPPED, 2))) as table:
        yield table


def ids(table, *arguments, **named):
    return "".join(row["id"] for row in table.page(*arguments, **named).rows)


def test_every_clip_can_be_filtered_searched_and_sorted(table):
    assert ids(table) == "abcde"
    assert ids(table, "MOS_after > 4") == "ad"  # NaN is no score.
    assert ids(table, "outcome = 'dropped' and detail like '0.%' -- a comment") == "e"
    assert ids(table, "split = 'test' or source_text = 'theirs'") == "ac"
    assert ids(table, search="пРИВЕТ, it's") == ids(table, search="%") == "d"
    assert ids(table, order_by="mos_after") == "cdabe"
    page = table.page("duration > 0.2", order_by="id", descending=True, offset=1, limit=2)
    assert ([row["id"] for row in page.rows], page.clips, page.seconds) == (["c", "b"], 4, 2.0)
    assert table.audio(table.clip("d")["_place"]) == kept(**ROWS[3]).audio
    assert table.audio(table.clip("e")["_place"]) is None
    assert table.clip("nobody") is None


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("id in (select content from read_text('{file}'))", "own columns"),
        ("exists (from '{file}')", "own columns"),
        ("true; copy clips to '{file}'", "Cannot use"),
        ("true union select 1 from '{file}'", "more than a condition"),
        ("true) or (true", "syntax error"),
        ("true limit 1", "more than a condition"),
        ("getenv('HOME') = ''", "getenv is not among"),
        ("id.repeat(9) = ''", "is not among"),
        ("columns(*) is null", "own columns"),
        ("mos > 4", "no column 'mos'.*mos_after"),
        ("_place > 4", "no column"),
        ('language = "nl"', "single quotes"),
        ("mos_after", "is no condition"),
        ("mos_after > 'good'", "good"),
        ("regexp_matches(text, '(')", "Cannot use"),
        ("(" * 2000 + "true" + ")" * 1999, "Cannot use"),
    ],
    ids=lambda value: value[:30],
)
def test_a_condition_only_compares_columns(table, tmp_path, where, message):
    file = tmp_path / "mine.csv"
    file.write_text("a")
    with pytest.raises(SelectionError, match=message):
        table.page(where.format(file=file))
    assert file.read_text() == "a"
    assert ids(table) == "abcde"


def test_the_database_itself_reaches_no_file(tmp_path):
    (tmp_path / "mine.csv").write_text("a")
    for sql in (f"from read_text('{tmp_path}/mine.csv')", "set enable_external_access = true"):
        with pytest.raises(duckdb.Error, match=r"disabled|locked"):
            connect().execute(sql)


def test_decisions_apply_and_can_be_undone(table):
    flac, before = kept("other", rate=8000).audio, table.page().rows
    source = store_take(table.corpus, flac, "original")
    refused = store_take(table.corpus, flac, "enhanced", {"vqscore_after": 0.9})
    labels = {"text": "Back.", "speaker": "anna", "split": "dev"}
    decisions = [
        Reject(clip="b"),
        UseTake(clip="a", take=source),
        UseTake(clip="c", take=refused),
        Keep(clip="e", take=store_take(table.corpus, flac, "enhanced", labels=labels)),
        CorrectText(clip="d", text="Mended."),
        table.renaming("anna", "voice_0001"),
        Reject(clip="gone"),
    ]
    for decision in decisions:
        table.decide(decision)
    table.decide(table.renaming("voice_0001", "Host"))
    with ClipTable(table.corpus) as again:
        a, b, c, d, e = again.page().rows
    assert [a, b, c, d, e] == table.page().rows
    assert (a["outcome"], a["mos_after"], a["bandwidth"]) == ("original", 2.0, None)
    assert (c["outcome"], c["mos_after"], c["vqscore_after"]) == ("enhanced", None, 0.9)
    assert (e["outcome"], e["text"], e["split"], e["duration"]) == ("enhanced", "Back.", "dev", 0.5)
    assert table.audio(e["_place"]) == table.audio(a["_place"]) == flac
    assert ids(table, "decision = 'reject'") == "b"
    assert ids(table, "speaker = 'Host'") == "ade"
    assert ids(table, "edited = 'text' and text = 'Mended.'") == "d"
    for _ in range(len(decisions) + 2):
        table.decide(Undo())
    assert table.page().rows == before


def test_a_name_follows_its_voice_when_voices_are_numbered_anew(table, tmp_path):
    table.decide(table.renaming("voice_0002", "Guest"))
    swap = {"voice_0001": "voice_0002", "voice_0002": "voice_0001", "anna": "anna"}
    cleaned_output(tmp_path / "out", [row | {"speaker": swap[row["speaker"]]} for row in ROWS])
    with ClipTable(open_output(tmp_path / "out")) as redone:
        assert ids(redone, "speaker = 'Guest'") == "bc"


@pytest.mark.parametrize("where", ["{tmp}", "memory://{tmp}"])
def test_a_kill_at_any_byte_loses_only_the_decision_under_way(tmp_path, where):
    folder = OutputFolder(where.format(tmp=tmp_path))
    append_decision(folder, Reject(clip="a"))
    first = len(folder.read(DECISIONS))
    append_decision(folder, Reject(clip="é\u2028\n"))
    whole = folder.read(DECISIONS)
    for size in range(first, len(whole)):
        folder.write(DECISIONS, whole[:size])
        second = ["é\u2028\n"] * (size == len(whole) - 1)
        assert list(read_decisions(folder).clips) == ["a", *second]
        append_decision(folder, Keep(clip="z"))
        assert list(read_decisions(folder).clips) == ["a", *second, "z"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"format_version": 1, "kind": "rej', "Line 1 .* is damaged"),
        (json.dumps({"format_version": 2, "kind": "new"}), "later version"),
    ],
)
def test_a_line_that_cannot_be_read_is_not_passed_over(tmp_path, line, message):
    OutputFolder(tmp_path).write(DECISIONS, f"{line}\n".encode())
    with pytest.raises(OutputError, match=message):
        read_decisions(OutputFolder(tmp_path))


def test_the_index_of_a_remote_output(tmp_path, monkeypatch):
    monkeypatch.setattr(index, "_FEWEST_FILES", 1)
    index.update_index(corpus := open_output(cleaned_output(f"memory://{tmp_path}", ROWS, DROPPED)))
    monkeypatch.delattr(CleanedCorpus, "table")
    assert ids(ClipTable(corpus, ["mos_after"]), "mos_after > 4 or reason = 'too_short'") == "ade"


def test_the_index_stands_in_for_the_files_and_is_never_stale(tmp_path, monkeypatch):
    monkeypatch.setattr(index, "_FEWEST_FILES", 1)
    corpus = open_output(cleaned_output(tmp_path, ROWS, DROPPED, 2))
    rows = ClipTable(corpus).page().rows
    with monkeypatch.context() as without_files:
        without_files.delattr(CleanedCorpus, "table")
        assert ClipTable(corpus).page().rows == rows
    for part in (tmp_path / index.INDEX).iterdir():
        part.write_bytes(part.read_bytes().replace(b"Text of a", b"Text of z"))
    assert ClipTable(corpus).page().rows == rows
    smaller = open_output(cleaned_output(tmp_path, ROWS[:1]))
    index.update_index(smaller)
    assert len(list((tmp_path / index.INDEX).iterdir())) == 1
    assert ids(ClipTable(smaller)) == "a"
