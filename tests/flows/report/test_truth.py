"""After a real `clean` that cuts and trims, the report says what the source and the Parquet say."""

import shutil

import pyarrow.parquet as pq
import pytest
import soundfile

from catalogs.store.examples import guard_spots, headline_score
from catalogs.store.folder import OutputError
from catalogs.store.reader import open_output
from catalogs.wording import spell_share, spell_time
from flows.report.build import write_report
from flows.report.totals import totals
from tests.support import uneven


@pytest.fixture(scope="module")
def cleaned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("truth")
    manifest = uneven.write_corpus(folder / "corpus")
    uneven.clean(manifest, folder / "out")
    return manifest, folder / "out"


def stored(out, kind):
    return [
        row for file in out.glob(f"{kind}/**/*.parquet") for row in pq.read_table(file).to_pylist()
    ]


def tabs(page):
    panels = page.locator("[data-tab]").all()
    return {
        panel.get_attribute("data-tab"): [
            id_.strip() for id_ in panel.locator(".id").all_text_contents()
        ]
        for panel in panels
    }


def card(page, clip_id):
    return page.locator(".clip").filter(has=page.get_by_text(clip_id, exact=True)).first


def starts(card):
    return [float(take.get_attribute("data-start")) for take in card.locator(".take").all()]


def test_the_totals_are_those_of_the_source(cleaned, open_page):
    manifest, out = cleaned
    lengths = {file.stem: soundfile.info(file).duration for file in manifest.parent.glob("*.wav")}
    source, rows, dropped = sum(lengths.values()), stored(out, "data"), stored(out, "dropped")
    assert len(open_output(out).shards()) >= 3
    spans = [row["source"].partition("#t=")[2].split(",") for row in rows + dropped]
    cut = lengths["talk"] - sum(float(span[1]) - float(span[0]) for span in spans if span[1:])
    kept, lost = (sum(row["duration"] or 0 for row in some) for some in (rows, dropped))
    trimmed = source - kept - lost - cut
    assert min(cut, trimmed, lost) > 3

    total = totals(open_output(out).run)
    assert (total.source, total.cut, total.trimmed) == pytest.approx(
        (source, cut, trimmed), abs=0.01
    )
    page = open_page(out / "report.html")
    went = f"{spell_time(source)} of audio went in and {spell_time(kept)} came out."
    assert page.inner_text(".lead").startswith(went)
    for label, seconds in [("edges", trimmed), ("between clips", cut), ("Dropped", lost)]:
        told = f"{label}: {spell_time(seconds)}, {spell_share(seconds, source)}"
        assert told in page.inner_text("#source")
    assert "1 dropped clip whose length is not known" in page.inner_text("#source")


def test_the_tabs_hold_the_extremes_and_play_the_stored_audio_at_the_fault(cleaned, open_page):
    out = cleaned[1]
    rows, page = stored(out, "data"), open_page(out / "report.html")
    score, shown = headline_score(rows[0]), tabs(page)
    enhanced = [row for row in rows if row["outcome"] == "enhanced"]
    gains = {row["id"]: row[f"{score}_after"] - row[f"{score}_before"] for row in enhanced}
    best, worst = ([gains[id_] for id_ in shown[tab]] for tab in ("Best", "Worst"))
    assert len({*shown["Best"], *shown["Worst"]}) == min(12, len(gains)) >= 6
    assert worst == sorted(gains.values())[: len(worst)]
    assert best == sorted(gains.values(), reverse=True)[: len(best)]
    reverted = {row["id"]: row[f"{score}_after"] for row in rows if row["outcome"] == "original"}
    assert [reverted[id_] for id_ in shown["Reverted"]] == sorted(reverted.values())[:6] != []
    assert not page.locator(".lacking").count()

    short = next(
        row for row in enhanced if row["id"].startswith("short") and row["id"] in shown["Best"]
    )
    assert starts(card(page, short["id"])) == [0, pytest.approx(uneven.LEAD, abs=0.25)]
    seconds = card(page, short["id"]).locator(".take").last.get_attribute("data-seconds")
    assert float(seconds) == pytest.approx(short["duration"], abs=0.002)

    (late,) = (row for row in rows if row["id"] == "late")
    assert sum(guard_spots(late["reason"], late["guard"])[0]) / 2 == pytest.approx(
        uneven.FAULT_AT, abs=0.4
    )
    assert starts(card(page, "late")) == pytest.approx([4, 4], abs=0.01)
    assert card(page, "late").locator(".spot").count() == 2


def test_a_rerun_keeps_the_totals_and_a_rebuild_loses_no_take(cleaned, tmp_path, open_page):
    manifest, out = cleaned[0], shutil.copytree(cleaned[1], tmp_path / "out")
    removed, first = open_output(out).run["removed"], tabs(open_page(out / "report.html"))
    uneven.clean(manifest, out, f"steps=[py:{__name__}:letters]")
    assert open_output(out).run["removed"] == removed

    (out / open_output(out).run["files"]["examples"][0]["path"]).unlink()
    before = (out / "report.html").read_bytes()
    with pytest.raises(OutputError, match="is left as it is"):
        write_report(out)
    assert (out / "report.html").read_bytes() == before
    (out / "report.html").unlink()
    write_report(out)
    page = open_page(out / "report.html")
    assert tabs(page) == first
    assert page.locator(".lacking").count() == len(first["Reverted"])  # The others have a source.


def letters(clip):
    return {"letters": len(clip.text or "")}
