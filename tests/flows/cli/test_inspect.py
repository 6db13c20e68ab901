import re
import subprocess
import sys

import pytest

from catalogs.sources.inspection import Patience, inspect_source
from catalogs.sources.recognise import open_source
from tests.flows.cli.test_commands import invoke
from tests.support.corpora import encoded, noise, write_tree


@pytest.fixture
def corpus(tmp_path):
    rows = "a.wav,Hoi \x1b[2J,ann,nl,train\nb.wav,Hi,bob,en,test\nc.wav,,ann,nl,train\n"
    rows += "gone.wav,x,,,\ncut.wav,x,,,\n"
    files = {"a.wav": noise(1), "b.wav": noise(2), "c.wav": noise(3), "unlisted.wav": None}
    files |= {"cut.wav": encoded(noise(1))[:9000], "notes.pdf": "%PDF"}
    return write_tree(tmp_path, files | {"metadata.csv": "file,text,speaker,lang,split\n" + rows})


def test_it_shows_how_a_corpus_will_be_read(corpus):
    before = sorted(corpus.rglob("*"))
    shown = re.sub(" +", " ", invoke("inspect", corpus).stdout)
    for line in [
        "Recognised: metadata.csv, a CSV table (text from 'text', language from 'lang').",
        " a (a.wav) speaker: ann language: nl split: train",
        " text: Hoi \\x1b[2J",
        "3 clips, 6 s; 1 without text",
        " nl 2 clips 4 s",
        " test 1 clip 2 s",
        " bob 1 clip 2 s",
        " 1 missing audio file: gone.wav",
        " 1 truncated audio file: cut.wav",
        " 1 audio file: unlisted.wav",
        " 1 other file: notes.pdf",
    ]:
        assert line in shown.split("\n")
    assert sorted(corpus.rglob("*")) == before


def test_it_takes_the_settings_of_clean(corpus):
    shown = invoke("inspect", corpus, "--split", "test", "--set", "source.columns.text=speaker")
    assert "text: bob" in shown.stdout
    assert "1 clip, 2 s" in shown.stdout


def test_without_time_lengths_come_from_sizes_and_a_partial_count_says_so(corpus):
    source = open_source(corpus)
    found = inspect_source(source, None, Patience(decoding=0, headers=0, always_decoded=0))
    assert found.by("speaker")["ann"].seconds == pytest.approx(4, abs=0.01)
    assert (found.checks["header"], found.is_whole) == (1, True)
    found = inspect_source(source, str(corpus), Patience(listing=0))
    assert (len(found.first), found.is_whole, found.passed_over) == (1, False, {})


def test_it_loads_no_model_and_no_server(corpus):
    code = (
        "import sys; from flows.cli.app import build_app;"
        "build_app()(['inspect', sys.argv[1]], standalone_mode=False);"
        "sys.exit(' '.join({'torch', 'prefect'} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", code, corpus], check=True, capture_output=True)
