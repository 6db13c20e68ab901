import pytest
from huggingface_hub import DatasetCard

from tests.support.outputs import SOURCE, cleaned_output

ROWS = [
    {"id": "007", "language": "no", "split": "train-clean-100", "note": None},
    {"id": "b", "language": "no", "split": "test", "note": "late"},
    {"id": "c", "language": "pt-BR", "split": "train-clean-100"},
    {"id": "d", "language": "und", "split": "all"},
]


def ids(dataset):
    return {split: sorted(rows["id"]) for split, rows in dataset.items()}


def test_datasets_loads_the_whole_folder_and_each_language(hub, tmp_path):
    out = str(cleaned_output(tmp_path / "out", ROWS, [{"id": "x", "reason": "empty"}], 1))
    whole = {"train_clean_100": ["007", "c"], "test": ["b"], "all_clips": ["d"]}
    assert ids(hub.load_dataset(out)) == whole
    assert ids(hub.load_dataset(out, "no")) == {"train_clean_100": ["007"], "test": ["b"]}
    assert ids(hub.load_dataset(out, "pt-BR")) == {"train_clean_100": ["c"]}
    header = DatasetCard.load(tmp_path / "out" / "README.md").data
    assert (header.language, header["language_bcp47"]) == (["no", "pt"], ["pt-BR"])


def test_a_changed_folder_is_not_served_from_the_cache_of_datasets(hub, tmp_path):
    out = tmp_path / "out"
    for text in ("first", "second"):
        for old in out.glob("data/*/*/*"):
            old.unlink()
        cleaned_output(out, [{"id": "a", "text": text}])
        assert hub.load_dataset(str(out), "en")["train"]["text"][0] == text


def test_text_stays_text_and_local_paths_stay_home(tmp_path):
    cleaned_output(
        tmp_path,
        dropped=[{"id": "x", "reason": "a | b\n<script>"}],
        source=SOURCE | {"name": "x\n---\n<b>[y](z)", "citation": "```\n# out"},
        model={"name": "/home/someone/best.safetensors", "digest": "ab"},
        settings={
            "source": {"audio_root": "C:\\Users\\someone\\wavs"},
            "model": "someone/runs/best.safetensors",
            "scratch": "s3://someone:secret@bucket",
        },
    )
    card = DatasetCard.load(tmp_path / "README.md")
    assert card.data.pretty_name.startswith("x\n---\n<b>")
    assert r"# x --- \<b\>\[y\](z)" in card.text
    assert r"| dropped | a \| b \<script\> | 1 |" in card.text
    assert "````bibtex\n```\n# out\n````" in card.text
    assert "someone" not in card.content
    assert "best.safetensors" in card.text


@pytest.mark.parametrize(
    ("licence", "fields"),
    [
        ("CC BY 4.0", ("cc-by-4.0", None, None)),
        (None, ("unknown", None, None)),
        ("Unknown", ("unknown", None, None)),
        ("Ask us", ("other", "ask-us", None)),
        ("other", ("other", "custom", None)),
        ("研究用", ("other", "custom", None)),
        ("https://example.org/terms", ("other", "custom", "https://example.org/terms")),
    ],
)
def test_the_licence_is_one_that_the_hub_takes(tmp_path, licence, fields):
    cleaned_output(tmp_path, source=SOURCE | {"licence": licence})
    header = DatasetCard.load(tmp_path / "README.md").data
    assert (header.license, header.get("license_name"), header.get("license_link")) == fields


def test_a_stranger_learns_what_is_here_and_what_a_machine_made(tmp_path):
    measured = {"mos_before": 3.0, "mos_after": 4.25, "snr_before": 20.0, "c50_before": 12.0}
    rows = [
        {"id": "a", "speaker": "Ann Lee", "bandwidth_before": 4000.0, "text_origin": "machine"},
        {"id": "b", "speaker": "Ann Lee", "bandwidth_before": 7900.0, "music_before": 0.5},
        {"id": "c", "speaker": "Bo", "bandwidth_before": 8000.0, "diagnosis": "private"},
        {"id": "d", "text": None, "bandwidth_before": 8000.0},
    ]
    rows = [row | measured for row in rows]
    cleaned_output(tmp_path, rows, rows_per_shard=1, source_columns=["diagnosis"])
    card = (tmp_path / "README.md").read_text()
    for fact in (
        "opinion score is 4.25 out of 5, and was 3.00",
        "Speakers: 2, with up to 1 s each. They are as the source names them. No speaker is known",
        "2 clips with the source's transcript, 1 clip transcribed by a machine, 1 clip without",
        "synthetic in 1 clip (25% of the time), on average from 4.0 to 8.0 kHz",
        "SNR of 20 dB and C50 of 12 dB, by estimate. Music was found in 1 clip",
        "| `snr_before` | Estimated",
    ):
        assert fact in card
    assert card.index("| MOS |") < card.index("| VQScore |")
    assert not any(word in card for word in ("Ann", "diagnosis", "`pitch`"))
    assert "Ann" not in (tmp_path / "run.json").read_text()

    cleaned_output(tmp_path, rows, settings={"speakers": {"cluster": True}})
    assert "a model grouped the clips by voice" in (tmp_path / "README.md").read_text()
