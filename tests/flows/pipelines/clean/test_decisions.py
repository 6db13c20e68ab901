"""What selection keeps in an output, through further runs of `clean`."""

import json

from catalogs.exports.export import export
from catalogs.selection import index
from catalogs.selection.decisions import CorrectText, Reject, append_decision
from catalogs.store.folder import OutputFolder
from configs.exporting import ExportSettings
from tests.support.cleaning import Corpus


def test_decisions_and_splits_outlast_a_redo_and_the_index_forgets_pruned_rows(
    clean_directly, tmp_path, monkeypatch
):
    def exported():
        settings = ExportSettings(format="nemo", splits="1/1", include="poor", overwrite=True)
        export(out, tmp_path / "to", settings)
        manifests = (tmp_path / "to").glob("*_manifest.jsonl")
        rows = [(path.name, json.loads(line)) for path in manifests for line in path.open()]
        return {row["id"]: (row["text"], name) for name, row in rows}

    def indexed():
        return b"".join(part.read_bytes() for part in (out / index.INDEX).iterdir())

    monkeypatch.setattr(index, "_FEWEST_FILES", 1)
    corpus, out = Corpus(tmp_path / "corpus", 4), tmp_path / "out"
    clean_directly(corpus.manifest, out)
    append_decision(OutputFolder(out), Reject(clip="c0"))
    append_decision(OutputFolder(out), CorrectText(clip="c1", text="Mended."))
    before = exported()
    assert before.keys() == {"c1", "c2", "c3"} and before["c1"][0] == "Mended."
    clean_directly(corpus.manifest, out, "redo=true")
    assert exported() == before and b"c3.wav" in indexed()

    del corpus.rows[3], before["c3"]
    corpus.save()
    clean_directly(corpus.manifest, out, "prune=true")
    assert b"c3.wav" not in indexed() and exported() == before
