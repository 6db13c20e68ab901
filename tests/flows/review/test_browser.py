"""The app as a reviewer uses it, in each browser."""

import json
import shutil

import numpy as np
import pytest
import soundfile

from catalogs.exports.export import export
from catalogs.selection.decisions import read_decisions
from catalogs.store.folder import OutputFolder
from configs.exporting import ExportSettings
from tests.support import uneven
from tests.support.cleaning import audio_of, rows_of
from tests.support.outputs import cleaned_output
from tests.support.reviewing import serving

pytestmark = pytest.mark.parametrize("browser", ["chromium", "firefox"], indirect=True)
HOSTILE = '</dd><script>alert(1)</script><img src=x onerror=alert(2)> "&amp; {{ 7 * 7 }}'
PLAYING = """[...document.querySelectorAll('.take')].flatMap((take) => {
    const audio = take.querySelector('audio');
    return audio.paused ? [] : [[take.querySelector('button').textContent,
                                 Number(take.dataset.start) + audio.currentTime]] })"""


@pytest.fixture(scope="module")
def cleaned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("review")
    manifest = uneven.write_corpus(folder / "corpus", short_clips=4)
    uneven.clean(manifest, folder / "out")
    return manifest, folder / "out"


class App:
    def __init__(self, page):
        self.page = page
        self.wait()

    def wait(self, selector="#app[aria-busy=false] #panel[aria-busy=false]"):
        self.page.evaluate(f"""new Promise((resolve, reject) => {{
            const look = () => {found(selector)}.length ? resolve() : setTimeout(look, 40);
            setTimeout(reject, 240000), look() }})""")

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.wait()

    def type(self, text):
        """In place of what the box holds."""
        self.page.evaluate("document.activeElement.select()")
        self.page.evaluate(f"document.execCommand('insertText', false, {json.dumps(text)})")
        self.press("Enter")

    def enter(self, key, text):
        self.press(key)
        self.type(text)

    def click(self, selector):
        """In its middle."""
        self.wait(selector)
        x, y = self.page.evaluate(f"""{found(selector)}.slice(0, 1).map((part) => {{
            part.scrollIntoView({{block: "center", behavior: "instant"}});
            const box = part.getBoundingClientRect();
            return [box.x + box.width / 2, box.y + box.height / 2] }})[0]""")
        self.page.mouse.click(x, y)
        self.wait()

    def texts(self, selector):
        return self.page.evaluate(f"{found(selector)}.map((part) => part.textContent.trim())")

    def text(self, selector):
        return self.texts(selector)[0]

    def column(self, name):
        return self.texts(f"td[data-column={name}]")


def found(selector):
    return f"[...document.querySelectorAll({json.dumps(selector)})]"


def exported(out, folder, where=None):
    export(out, folder, ExportSettings(format="audiofolder", overwrite=True, where=where))
    clips = {}
    for listing in folder.rglob("metadata.jsonl"):
        for row in map(json.loads, listing.read_text().splitlines()):
            audio, rate = soundfile.read(listing.parent / row["file_name"], dtype="float32")
            clips[row["id"]] = row | {"audio": audio, "rate": rate}
    return clips


def level_above(hertz, waveform, rate):
    power = np.abs(np.fft.rfft(waveform)) ** 2
    return 10 * np.log10(power[round(hertz * len(waveform) / rate) :].sum() / power.sum())


def test_each_decision_is_in_an_export_after_a_restart_and_a_redo(cleaned, open_page, tmp_path):
    manifest, out = cleaned[0], shutil.copytree(cleaned[1], tmp_path / "out")
    stored = rows_of(out)
    assert [stored[name]["outcome"] for name in ("short2", "muffled")] == ["enhanced", "original"]
    with serving(out) as server:
        app = App(open_page(server.url))
        assert app.column("id") == [*stored, "word", "missing"]
        app.press("k", "r", "t")
        assert app.text(".take.stored button") == "Original, in the dataset"
        app.enter("e", HOSTILE)
        assert app.text(".texts dd") == app.column("text")[2] == HOSTILE
        app.press("ArrowDown", "r", "u")
        assert app.text("#panel h2") == "short3"
        app.press("ArrowDown")
        app.wait(".take + .take")
        assert app.texts(".take button") == ["Original, in the dataset", "Enhanced, refused"]
        app.press("t", "ArrowDown", "k", "ArrowDown", "k")
        assert app.text("#status") == "Its source cannot be read: missing audio file."
        app.press("2")
        app.enter("s", "anne")
        app.enter("n", "Ann")
        assert app.text("#status") == "Merged Anne into Ann"
        app.enter("s", "bob")
        app.enter("n", "Борис")
        app.page.close()

    def check(clips):
        speakers = {"short0": "Ann", "short2": "Ann", "muffled": "Ann"}
        speakers |= {"short3": "Борис", "word": "Борис"}
        assert {id_: clip["speaker"] for id_, clip in clips.items()} == speakers
        assert (clips["short2"]["text"], clips["word"]["text"]) == (HOSTILE, "Please")
        assert {clip["rate"] for clip in clips.values()} == {24000}
        assert len(clips["word"]["audio"]) < 24000  # Trimmed, as the run would have.
        levels = [clips[name]["audio"].std() for name in ("short0", "short2", "muffled")]
        assert levels[1:] == pytest.approx([levels[0]] * 2, rel=0.3)
        muffled = level_above(4000, clips["muffled"]["audio"], 24000)
        assert muffled < level_above(4000, *audio_of(stored["muffled"])) - 20
        assert not np.array_equal(clips["short2"]["audio"], audio_of(stored["short2"])[0])
        assert np.array_equal(clips["short3"]["audio"], audio_of(stored["short3"])[0])

    check(exported(out, tmp_path / "export"))
    uneven.clean(manifest, out, "redo=true")
    check(exported(out, tmp_path / "export"))
    with serving(out) as server:
        app = App(open_page(server.url))
        assert app.texts("td.mark") == ["✓", "✕", "✎", "", "✎", "✓✎", ""]
        assert app.text("#decisions") == "8 decisions saved"
        app.press("u")
        assert app.column("speaker")[3] == "Bob"
        app.page.close()
    assert exported(out, tmp_path / "export")["word"]["speaker"] == "Bob"


def test_the_takes_switch_at_the_same_instant_on_any_keyboard(cleaned, open_page):
    with serving(cleaned[1]) as server:
        app = App(open_page(server.url, viewport={"width": 400, "height": 900}))
        page = app.page
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
        stand_still = "a => { a.defaultPlaybackRate = a.playbackRate = 0 }"
        page.evaluate(f"document.querySelectorAll('audio').forEach({stand_still})")
        app.click(".spectrogram")  # In the middle of the untrimmed source.
        ((label, instant),) = page.evaluate(PLAYING)
        assert label == "Original" and instant > 2
        russian = json.dumps({"key": "ч", "code": "KeyX", "bubbles": True})
        page.evaluate(f"document.body.dispatchEvent(new KeyboardEvent('keydown', {russian}))")
        app.wait()
        assert page.evaluate(PLAYING) == [
            ["Enhanced, in the dataset", pytest.approx(instant, abs=0.02)]
        ]
        app.press("ArrowDown")
        assert page.evaluate(PLAYING) == []
        page.close()


def test_searching_sorting_cutting_and_paging(open_page, tmp_path):
    rows = [
        {"id": f"c{n:03d}", "mos_before": 2.0, "mos_after": 1 + n / 40, "order": n % 7}
        | {"text": "The cat sat.", "heard": "the bat sat", "waveform": np.full(8000, 0.1)}
        for n in range(120)
    ]
    with serving(cleaned_output(tmp_path / "out", rows)) as server:
        app = App(open_page(server.url))
        page = app.page
        assert app.texts("#panel mark") == ["cat", "bat"]
        app.enter("f", "mos_aftr > 1")
        assert "mos_after" in app.text("#problem") and app.text("#total") == "120 clips, 1.0 min"
        app.type("decision is null")
        app.click("#rows tbody tr:nth-child(99)")
        page.keyboard.type("rk")  # Without waiting. Both leave the filter, and no clip is skipped.
        app.wait()
        assert app.text("#panel h2") == "c100"
        verdicts = read_decisions(OutputFolder(tmp_path / "out")).clips
        assert {id_: one.verdict for id_, one in verdicts.items()} == {
            "c098": "reject",
            "c099": "keep",
        }

        app.click("[data-where='']")
        app.click("[popovertarget]")
        app.click("#columns [name=order]")
        app.click("[popovertarget]")
        app.click("[title='Filter by order']")
        app.type(">= 6")
        for _ in range(2):
            app.click("[title='Sort by mos_after']")
        assert app.column("id") == [f"c{n:03d}" for n in range(118, 0, -7)]

        app.press("3")
        app.click(".plot svg")
        condition = app.text(".cut code").removeprefix("--where ").strip('"')
        kept = [n for n in range(118, 0, -7) if 1 + n / 40 >= float(condition.split(">=")[1])]
        told = f"Keeps {len(kept) / 2:g} s ({len(kept) / 17:.1%}), {len(kept)} clips"
        assert app.text(".cut output") == told and 3 < len(kept) < 14
        app.click(".apply")
        assert (
            page.evaluate("document.querySelector('#where').value")
            == f'"order" >= 6 and {condition}'
        )
        app.press("1")
        assert len(app.column("id")) == len(kept)
        page.close()
    chosen = exported(tmp_path / "out", tmp_path / "export", f'"order" >= 6 and {condition}')
    assert chosen.keys() == {f"c{n:03d}" for n in kept}
