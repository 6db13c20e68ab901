import numpy as np
import pytest
from typer.testing import CliRunner

from flows.cli.app import build_app
from flows.report.build import write_report
from tests.support.cleaning import wait_for
from tests.support.outputs import SOURCE, cleaned_output

HOSTILE = '</blockquote><script>alert(1)</script><img src=x onerror=alert(2)> "&amp; {{ 7 * 7 }}'
NOISE = np.random.default_rng(0).normal(0, 0.05, 16000 * 6)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    out = tmp_path_factory.mktemp("report")
    rows = [
        {"id": f"clip{n}", "waveform": NOISE, "speaker": "Ann", "vqscore_after": 0.6 + n / 100}
        for n in range(4)
    ]
    reverted = {"outcome": "original", "reason": "speech_missing", "vqscore_after": 0.6}
    rows.append({"id": HOSTILE, "text": HOSTILE, "speaker": "<b>", "language": "nl", **reverted})
    dropped = [{"id": "x", "reason": HOSTILE, "detail": HOSTILE, "language": "nl", "duration": 90}]
    cleaned_output(out, rows, dropped, source=SOURCE | {"name": f"a{HOSTILE}"})
    write_report(out)
    return out / "report.html"


def cells(page, section):
    rows = page.locator(f"#{section} tbody tr").all()
    return [[text.strip() for text in row.locator("td").all_inner_texts()] for row in rows]


def test_the_page_states_the_figures_and_shows_text_as_text(open_page, report):
    page = open_page(report)
    assert page.inner_text("h1") == f"a{HOSTILE}"
    assert cells(page, "languages") == [
        ["nl", "", "1.5 min", "0.5 s", "none", "0.5 s 1 clip", "1.5 min 1 clip"],
        ["en", "", "24 s", "24 s", "24 s 4 clips", "none", "none"],
    ]
    assert [row[1].splitlines()[0] for row in cells(page, "reasons")] == [HOSTILE, "speech missing"]
    assert [row[0] for row in cells(page, "speakers")] == ["Ann", "<b>"]
    assert page.locator("#speakers audio").count() == 2
    assert "Dropped\n78.6%" in page.inner_text(".tiles")  # Of the audio; it is one clip in six.
    assert "After, mean 0.612" in page.inner_text("#scores")

    shown = {}
    for tab in page.get_by_role("tab").all():
        tab.click()
        shown[tab.inner_text()] = page.locator(".clip:visible blockquote").all_inner_texts()
    assert len(shown.pop("Random")) == 4
    assert shown == {
        "Best": ["Text of clip3.", "Text of clip2."],
        "Worst": ["Text of clip0.", "Text of clip1."],
        "Reverted": [HOSTILE],
    }
    assert page.evaluate("[...document.images].every(image => image.naturalHeight > 100)")


def test_switching_takes_keeps_the_place_and_plays_one_at_a_time(open_page, report):
    page = open_page(report, viewport={"width": 400, "height": 900})
    assert page.evaluate("document.documentElement.scrollWidth") == 400
    stand_still = "a => { a.defaultPlaybackRate = a.playbackRate = 0 }"
    page.evaluate(f"document.querySelectorAll('audio').forEach({stand_still})")
    playing = """[...document.querySelectorAll('audio')]
        .flatMap((a, index) => a.paused ? [] : [[index, a.currentTime]])"""

    page.locator(".spectrogram").first.click()  # In its middle.
    can_play = "a => a.readyState >= a.HAVE_FUTURE_DATA && !a.seeking"
    wait_for(lambda: page.locator("audio").first.evaluate(can_play))
    assert [index for index, _ in page.evaluate(playing)] == [0]
    assert page.evaluate("document.querySelector('audio').duration") == pytest.approx(6, abs=0.2)
    page.keyboard.press("x")
    ((index, seconds),) = page.evaluate(playing)
    assert index == 1
    assert seconds == pytest.approx(3, abs=0.1)
    page.keyboard.press("Space")
    assert page.evaluate(playing) == []
    page.dispatch_event("body", "keydown", {"key": "ч", "code": "KeyX"})
    assert [index for index, _ in page.evaluate(playing)] == [0]
    page.get_by_role("tab", name="Best").click()
    assert page.evaluate(playing) == []


def test_a_cut_tells_what_it_keeps_and_mos_is_the_headline(open_page, tmp_path):
    rows = [
        {"id": f"c{n}", "waveform": NOISE[: 1600 * (n + 1)], "mos_before": 2.0, "mos_after": mos}
        for n, mos in enumerate(np.linspace(2, 4.9, 30).round(1).tolist())
    ]
    rows[-1]["text"] = "Long. " * 100 + "The end."
    write_report(cleaned_output(tmp_path, rows, rows_per_shard=7))
    page = open_page(tmp_path / "report.html")
    plot = page.locator(".plot").first
    plot.locator("svg").click()
    cut = float(plot.locator("code").inner_text().removeprefix('--where "mos_after >= ')[:-1])
    kept = [len(row["waveform"]) / 16000 for row in rows if row["mos_after"] >= cut]
    assert 10 < len(kept) < 20
    told = f"Keeps {sum(kept):.0f} s ({sum(kept) / 46.5:.1%}), {len(kept)} clips"
    assert plot.locator("output").inner_text() == told
    plot.locator(".side").click()
    assert plot.locator("output").inner_text().endswith(f" {30 - len(kept)} clips")

    page.get_by_role("tab", name="Best").click()
    best = page.locator(".clip:visible")
    assert [id_.strip() for id_ in best.locator(".id").all_inner_texts()][:3] == [
        "c29",
        "c28",
        "c27",
    ]
    assert "The end." not in best.first.inner_text()
    best.first.locator("summary").click()
    assert "The end." in best.first.inner_text()


def test_without_a_model_it_says_so_and_plays_what_is_stored(tmp_path):
    rows = [{"id": "a", "outcome": "original", "reason": "no_model"}]
    write_report(cleaned_output(tmp_path, rows, model={"name": "none", "digest": "0"}))
    page = (tmp_path / "report.html").read_text()
    assert "used no model" in page and page.count("<audio") == 1 and ".work" not in page


def test_its_size_is_bounded(tmp_path):
    """Each player is at its largest here: long, full-band noise. A page has 24 at most."""
    loud = {"waveform": np.resize(NOISE, 96000 * 20), "rate": 96000, "text": "long " * 100_000}
    rows = [{"id": "big", "outcome": "original", "reason": "x", "speaker": "A", **loud}]
    dropped = [{"id": f"d{n}", "reason": f"reason {n}", "language": f"l{n}"} for n in range(3000)]
    write_report(cleaned_output(tmp_path / "one", rows))
    write_report(cleaned_output(tmp_path / "drops", [], dropped, rows_per_shard=1000))
    one, drops = ((tmp_path / name / "report.html").read_text() for name in ("one", "drops"))
    card, voices = one.split("<article")[1].split("</article")[0], one.split('id="speakers"')[1]
    assert 24 * len(card) + 12 * len(voices.split("</section")[0]) + len(drops) < 18e6

    rows = [{"id": f"clip{n}", "waveform": NOISE[:400]} for n in range(40)]
    write_report(cleaned_output(tmp_path / "many", rows, rows_per_shard=1))
    page = (tmp_path / "many" / "report.html").read_text()
    assert page.count("<audio") <= 2 * 18


@pytest.mark.parametrize(("sampled", "headline"), [(1, False), (10, True)])
def test_a_sampled_score_is_a_headline_only_with_enough_clips(tmp_path, sampled, headline):
    rows = [
        {"id": f"c{n}", "waveform": NOISE[:400], "dnsmos_before": 1.0, "dnsmos_after": 3.0}
        if n < sampled
        else {"id": f"c{n}", "waveform": NOISE[:400], "dnsmos_before": None, "dnsmos_after": None}
        for n in range(30)
    ]
    write_report(cleaned_output(tmp_path, rows))
    page = (tmp_path / "report.html").read_text()
    assert ("+2.000" in page) == ("3.000, on 10 clips" in page) == headline
    plot = page.partition(f"<b>DNSMOS, {sampled} clip")[2].partition("</figure>")[0]
    assert ('class="area"' in plot, "<circle" in plot) == (headline, not headline)
    assert "data-cut" not in plot
    assert ("| DNSMOS | 1.000 | 3.000 |" in (tmp_path / "README.md").read_text()) == headline


def test_the_command_rebuilds_it_without_scores_audio_or_text(tmp_path):
    rows = [{"id": "a", "text": "Private words.", "vqscore_before": None, "vqscore_after": None}]
    dropped = [{"id": "b", "reason": "text_mismatch", "detail": "Private words."}]
    cleaned_output(tmp_path, rows, dropped)
    result = CliRunner().invoke(build_app(), ["report", str(tmp_path), "--set", "clips=0"])
    assert result.output.strip() == str(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "No quality scores" in page
    assert "<audio" not in page and "Private words" not in page
    assert str(tmp_path) not in page
