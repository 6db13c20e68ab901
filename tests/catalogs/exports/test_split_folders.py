import pytest
from datasets.data_files import DataFilesDict, get_data_patterns

from catalogs.exports.export import export
from configs.exporting import ExportSettings
from tests.support.outputs import cleaned_output


@pytest.mark.parametrize(
    ("split", "loaded_as"),
    [
        ("train_dev", "validation"),
        ("dev_test", "test"),
        ("train2eval", "test"),
        ("train_val_test", "test"),
        ("train_nodev", "train"),
    ],
)
def test_datasets_loads_each_clip_in_one_split(tmp_path, split, loaded_as):
    out = cleaned_output(tmp_path / "out", [{"id": "a", "split": split}])
    export(out, tmp_path / "e", ExportSettings(format="audiofolder"))
    root = str(tmp_path / "e")
    found = DataFilesDict.from_patterns(get_data_patterns(root), root)
    assert [str(s) for s, files in found.items() for f in files if ".flac" in f] == [loaded_as]
