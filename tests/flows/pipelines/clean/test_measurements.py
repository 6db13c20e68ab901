"""The measurements that every clip gets."""

import shutil

import pytest

from flows.cleaning import sequence
from flows.cleaning.steps.measure_source import MeasureSource
from flows.cleaning.steps.measure_stored import MeasureStored, speaking_rate
from tests.support import speech
from tests.support.cleaning import rows_of

COLUMNS = [*MeasureSource.columns, *MeasureStored.columns]


def test_every_clip_is_measured_and_an_older_output_catches_up(
    clean_directly, out, diary, tmp_path, monkeypatch
):
    source = shutil.copytree(speech.DEMO, tmp_path / "demo") / "manifest.jsonl"
    summary = clean_directly(source, tmp_path / "fresh")
    fresh = rows_of(tmp_path / "fresh")
    assert all(row[name] is not None for row in fresh.values() for name in COLUMNS)
    assert all(8 < row["speaking_rate"] < 25 and 70 < row["pitch"] < 280 for row in fresh.values())
    assert min(fresh, key=lambda id_: fresh[id_]["c50_before"]) == "hall"
    assert fresh["telephone"]["bandwidth_before"] < 4300 < fresh["fan"]["bandwidth_before"]
    assert fresh["fan"]["snr_before"] + 10 < fresh["dropouts"]["snr_before"]
    assert summary.text().index("MOS") < summary.text().index("VQScore")

    with monkeypatch.context() as patch:
        others = [step for step in sequence.STEPS if step not in (MeasureSource, MeasureStored)]
        patch.setattr(sequence, "STEPS", others)
        clean_directly(source, out, "source.limit=3")
    diary.take()
    assert clean_directly(source, out, "source.limit=3").shards_updated and not diary.take()
    for id_, row in rows_of(out).items():
        assert [row[n] for n in COLUMNS] == pytest.approx(
            [fresh[id_][n] for n in COLUMNS], rel=0.02
        )


@pytest.mark.parametrize(
    ("text", "seconds", "rate"),
    [
        ("Hi, you!", 0.5, 10),
        ("किताब", 1, 5),
        ("", 1, None),
        ("In 1984", 1, None),
        ("Hi", None, None),
    ],
)
def test_speaking_rate_counts_letters(text, seconds, rate):
    assert speaking_rate(text, seconds) == rate
