"""Nothing leaves in a card, a report, an export or an upload unless it is on the list."""

import io

import pyarrow.parquet as pq
import pytest

from catalogs.exports.export import export
from catalogs.publishing.release import dataset_release
from catalogs.sources.recognise import open_source
from catalogs.store.folder import OutputFolder
from catalogs.store.reader import open_output
from configs.exporting import ExportSettings
from configs.publishing import PublishSettings
from configs.reporting import ReportSettings
from configs.sources import SourceSettings
from flows.report.build import render_report
from tests.support.outputs import SOURCE, cleaned_output

TOKEN = "Zk3q9XvB7tLm2PaR8sWy"


def all_that_leaves(out, scratch, **publishing):
    """The published rows, and as one text those with the card, the report and an export."""
    corpus = open_output(out)
    release, rows = dataset_release(corpus, PublishSettings(repo="a/b", **publishing)), []
    for pack in release.packs:
        pack.write(scratch / "pack")
        rows += pq.read_table(io.BytesIO((scratch / "pack").read_bytes())).to_pylist()
    export(out, scratch / "export", ExportSettings(format="nemo", overwrite=True))
    files = [path for path in (scratch / "export").rglob("*") if path.is_file()]
    exported = [f"{path.name} {path.parent} {path.read_bytes()}" for path in files]
    pages = [release.card, release.terms.name, render_report(corpus, ReportSettings(clips=1))]
    return rows, "\n".join([repr(rows), *pages, *exported])


@pytest.mark.parametrize("column", ["email", "client_id", "accent", "source_age_before"])
def test_a_column_that_is_not_known_to_be_ours_leaves_only_by_name(tmp_path, column):
    out = cleaned_output(tmp_path / "out", [{"id": "a", column: "p@x.org"}], source_columns=[])
    rows, text = all_that_leaves(out, tmp_path)
    assert "p@x.org" not in text and rows[0]["vqscore_after"] == 0.7
    assert all_that_leaves(out, tmp_path, columns=column)[0][0][column] == "p@x.org"


@pytest.mark.parametrize(
    ("clip_id", "source"),
    [
        ("home/annika/clients/a", "../home/annika/clients/a.wav"),
        ("~/annika/a", "~/annika/a.wav"),
        ("annika/a_00001000", "../../annika/a.wav#t=1.000,2.000"),
        ("utt1", "../annika/a.wav"),
    ],
)
def test_outside_folders_in_rows_of_the_first_release_stay_home(tmp_path, clip_id, source):
    rows = [{"id": clip_id, "source": source, "text": "Hi."}, {"id": "speaker1/b"}]
    dropped = [{"id": f"{clip_id}2", "source": source, "reason": "empty"}]
    out = cleaned_output(tmp_path / "out", rows, dropped, format_version=1)
    (outside, inside), text = all_that_leaves(out, tmp_path)
    assert "annika" not in text
    assert outside["source"].endswith(source.rpartition("/")[2])
    assert (inside["id"], inside["source"]) == ("speaker1/b", "speaker1/b.wav")


def test_only_listed_settings_and_facts_are_shown(tmp_path):
    settings = {
        "source": {"audio_root": f"https://host/s/{TOKEN}", "ignore": [TOKEN], "split": "dev"},
        "added_later": TOKEN,
        "output": {"loudness": -23.5},
    }
    source = SOURCE | {"name": TOKEN, "place": TOKEN}
    out = cleaned_output(tmp_path / "out", settings=settings, source=source, format_version=1)
    text = all_that_leaves(out, tmp_path)[1]
    assert TOKEN not in text and "loudness: -23.5" in text and "split: dev" in text


@pytest.mark.parametrize(
    "path", [f"s/{TOKEN}/manifest.jsonl", f"{TOKEN}/metadata.jsonl", f"d/{TOKEN}.jsonl", "x.jsonl"]
)
def test_a_url_names_the_corpus_by_its_host_unless_it_is_given_a_name(path):
    folder = OutputFolder("memory://files.example.org")
    for name in (path, "other.jsonl"):
        folder.write(name, b'{"audio_filepath": "a.wav", "text": "Hi."}\n')
    name = open_source(f"{folder}/{path}").provenance.name
    assert name.rpartition("-")[0] == "files.example.org"
    assert name != open_source(f"{folder}/other.jsonl").provenance.name
    assert open_source(f"{folder}/{path}", SourceSettings(name="Talks")).provenance.name == "Talks"
