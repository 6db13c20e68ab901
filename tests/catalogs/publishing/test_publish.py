import dataclasses
import io
import itertools
import json
import logging

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from huggingface_hub import DatasetCard, get_session

from catalogs.hub import client
from catalogs.hub.client import HubError
from catalogs.publishing import publish as publishing
from catalogs.publishing.packing import plan_packs
from catalogs.publishing.publish import check_access, publish
from catalogs.publishing.release import PublishError, dataset_release
from catalogs.selection.pieces import Piece
from catalogs.store.folder import OutputError
from catalogs.store.reader import open_output
from catalogs.store.shards import ShardFile
from configs.publishing import PublishSettings
from tests.support.hub import READ_TOKEN, WRITE_TOKEN
from tests.support.outputs import SOURCE, cleaned_output

REPO = "tester/washed"
APART = {"shard_megabytes": 1e-6}  # Every work shard becomes a file of its own.


@pytest.fixture
def waits(monkeypatch):
    """The pauses between our own attempts, noted and not slept."""
    asked = []
    monkeypatch.setattr(client, "time", type("Clock", (), {"sleep": asked.append}))
    return asked


def send(out, **choices):
    settings = PublishSettings(**{"repo": REPO} | choices)
    return publish(dataset_release(open_output(out), settings), settings)


def clips(count, **fields):
    tone = 0.1 * np.sin(np.arange(400))
    return [{"id": f"clip{index:03d}", "waveform": tone, **fields} for index in range(count)]


def rows_named_by_card(files):
    """What a reader gets at one commit; None while the card names a file that is not there."""
    named = DatasetCard(files["README.md"].decode()).data.configs[0]["data_files"]
    if isinstance(named, str) and named not in files:
        return None
    tables = [pq.read_table(io.BytesIO(files[path])) for split in named for path in split["path"]]
    return sorted((row["id"], row["text"]) for table in tables for row in table.to_pylist())


def test_datasets_loads_from_the_hub_what_was_cleaned(hub, tmp_path):
    rows = [
        {"id": f"{index:03d}", "language": language, "split": split, "age": 30, "topic": "NA"}
        for index, (language, split) in enumerate(
            [("no", "train"), ("no", "dev"), ("it", "train")] * 4
        )
    ]
    corpus = open_output(cleaned_output(tmp_path, rows, rows_per_shard=3))
    result = send(tmp_path, columns="topic")

    assert (result.uploaded, result.commits, len(corpus.shards())) == (3, 1, 12)
    assert hub.repo(REPO).private
    for language, splits in {"no": {"train", "dev"}, "it": {"train"}}.items():
        loaded = hub.load_dataset(REPO, language)
        assert set(loaded) == splits
        for split in splits:
            names = [name for name in corpus.schema.names if name != "age"]
            assert list(loaded[split]) == list(corpus.rows(names, corpus.shards(language, split)))
    assert hub.load_dataset(REPO)["train"].num_rows == 8
    assert not any(str(tmp_path).encode() in content for content in hub.repo(REPO).files.values())


def test_packed_files_suit_the_viewer(hub, tmp_path):
    import datasets

    send(cleaned_output(tmp_path, clips(230), rows_per_shard=70))
    (content,) = (c for path, c in hub.repo(REPO).files.items() if path.endswith(".parquet"))
    file = pq.ParquetFile(io.BytesIO(content))
    assert [file.metadata.row_group(n).num_rows for n in range(3)] == [100, 100, 30]
    features = datasets.Features.from_arrow_schema(file.schema_arrow)
    assert isinstance(features["audio"], datasets.Audio)


def test_a_second_publish_makes_no_commit(hub, tmp_path):
    send(cleaned_output(tmp_path))
    head, uploads = hub.repo(REPO).head, len(hub.requests("batch"))
    assert "up to date" in str(send(tmp_path))
    assert (hub.repo(REPO).head, len(hub.requests("batch"))) == (head, uploads)


def test_200_files_arrive_whole_through_faults_in_few_commits(hub, tmp_path, waits, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    corpus = open_output(cleaned_output(tmp_path, clips(200), rows_per_shard=1))
    hub.fail("commit", 429, "drop", None, "drop_reply")
    hub.fail("upload", *[None] * 50, "drop", *[None] * 50, 429)
    hub.fail("validate", 502)
    send(tmp_path, **APART)

    repo = hub.repo(REPO)
    assert not any(hub.server.faults.values())
    assert len(repo.commits) - 1 == 3  # The Hub makes the first itself.
    packs = [repo.files[path] for path in sorted(repo.files) if path.endswith(".parquet")]
    arrived = [row for pack in packs for row in pq.read_table(io.BytesIO(pack)).to_pylist()]
    assert len(packs) == 200
    assert arrived == list(corpus.rows(corpus.schema.names))
    assert [rows_named_by_card(files) for files in list(repo.commits.values())[1:3]] == [None, None]

    on_disk = [
        p.read_bytes() for root in (tmp_path, hub.home) for p in root.rglob("*") if p.is_file()
    ]
    said = [caplog.text.encode(), "".join(capfd.readouterr()).encode()]
    assert not any(WRITE_TOKEN.encode() in text for text in [*on_disk, *said, *repo.files.values()])


def test_a_429_is_waited_out_for_as_long_as_the_hub_asks(hub, tmp_path, waits):
    hub.fail("commit", 503, 503, 429)
    send(cleaned_output(tmp_path))
    assert waits == [1, 2, 1]  # Unasked, the third would be 5 s.


def test_a_refusal_by_xet_is_not_retried_as_a_lost_connection(hub, tmp_path, waits, monkeypatch):
    pytest.importorskip("hf_xet")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_XET", False)
    hub.fail("xet_token", *[403] * 20)
    with pytest.raises(HubError, match=r"answered 403 .* storage full"):
        send(cleaned_output(tmp_path))
    assert not waits


def test_a_retry_is_logged_without_the_signature_of_its_url(hub, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("huggingface_hub"), "propagate", True)
    hub.fail("upload", 429)
    send(cleaned_output(tmp_path))
    warned = " ".join(r.getMessage() for r in caplog.records if r.levelno >= logging.WARNING)
    assert "/lfs/" in warned and "Signature" not in warned


def test_no_request_waits_for_ever(hub, tmp_path):
    limits = []
    get_session().event_hooks["response"].append(
        lambda response: limits.append(response.request.extensions["timeout"]["read"])
    )
    send(cleaned_output(tmp_path))
    assert hub.requests("tree") and len(limits) == len(hub.server.requests) and all(limits)


def test_an_update_sends_what_changed_and_never_shows_a_mixture(hub, tmp_path, monkeypatch, waits):
    monkeypatch.setattr(publishing, "FILES_PER_COMMIT", 2)
    old, new = clips(8, text="old"), clips(2, text="old") + clips(7, text="new")[2:]
    send(cleaned_output(tmp_path / "old", old, rows_per_shard=1), **APART)
    card = hub.repo(REPO).files["README.md"] + b"\nThanks to our readers.\n"
    hub.put(REPO, {"README.md": card, "data/en/train/mine.parquet": "x"})
    earlier, uploads = len(hub.repo(REPO).commits), len(hub.requests("upload"))

    cleaned_output(tmp_path / "new", new, rows_per_shard=1)
    hub.fail("commit", None, *[503] * (len(client.PATIENTLY) + 1))
    with pytest.raises(HubError, match="503"):
        send(tmp_path / "new", **APART)
    result = send(tmp_path / "new", **APART)

    seen = [rows_named_by_card(files) for files in list(hub.repo(REPO).commits.values())[earlier:]]
    before, after = ([(row["id"], row["text"]) for row in rows] for rows in (old, new))
    assert seen == [before, before, after]
    assert (len(hub.requests("upload")) - uploads, result.removed) == (5, 6)
    files = hub.repo(REPO).files
    assert sum(path.endswith(".parquet") for path in files) == 7 + 1
    assert files["README.md"].endswith(b"Thanks to our readers.\n")


def test_many_stale_files_go_in_small_commits_after_the_card_has_switched(hub, tmp_path):
    send(cleaned_output(tmp_path / "old", clips(1, text="old")))
    stale = {f"data/en/train/part-{n:06d}-000-{n:016x}.parquet": "x" for n in range(230)}
    hub.put(REPO, stale | {"dataset_infos.json": "{}"})
    earlier = len(hub.repo(REPO).commits)
    result = send(cleaned_output(tmp_path / "new", clips(1, text="new")))

    states = list(hub.repo(REPO).commits.values())[earlier - 1 :]
    assert (result.removed, result.commits, len(states[-1].keys() & stale)) == (232, 3, 0)
    for before, after in itertools.pairwise(states):
        assert len({path for path, _ in before.items() ^ after.items()}) <= 100
        assert rows_named_by_card(after) == [("clip000", "new")]
        assert "dataset_infos.json" not in after


def test_one_changed_shard_leaves_nearly_all_packs_alone():
    sizes = np.random.default_rng(0).integers(8e6, 14e6, 5000)
    shards = [
        ShardFile(f"data/en/train/{n:06d}-000-ab.parquet", 100, int(size), str(n), "en", "train")
        for n, size in enumerate(sizes)
    ]

    def packed(files):
        pieces = [Piece(file, "en", "train", range(100), 600) for file in files]
        return plan_packs(None, pieces, pa.schema({}), 500e6)

    before = packed(shards)
    assert 430e6 < np.mean([pack.size for pack in before]) < 570e6
    assert max(pack.size for pack in before) <= 750e6
    for index in range(0, 1000, 100):
        changed = list(shards)
        changed[index] = dataclasses.replace(shards[index], size=1000, digest="redone")
        after = packed(changed)
        assert 1 <= len({pack.path for pack in after} - {pack.path for pack in before}) <= 4


def test_a_change_by_someone_else_meanwhile_is_not_overwritten(hub, tmp_path):
    settings = PublishSettings(repo=REPO)
    release = dataset_release(open_output(cleaned_output(tmp_path)), settings)
    with pytest.raises(HubError, match="someone else changed it"):
        publish(release, settings, lambda done, total: hub.put(REPO, {"README.md": "Theirs"}))
    assert hub.repo(REPO).files["README.md"] == b"Theirs"


def test_a_repository_that_holds_something_else_needs_overwrite(hub, tmp_path):
    head = hub.put(REPO, {"README.md": "Mine", "a.csv": "x", "washed.py": "x"}, private=True)
    with pytest.raises(PublishError, match="speechwash did not make"):
        send(cleaned_output(tmp_path / "a"))
    assert hub.repo(REPO).head == head
    send(tmp_path / "a", overwrite=True)
    assert hub.repo(REPO).files["a.csv"] == b"x"
    assert hub.load_dataset(REPO)["train"].num_rows == 4
    with pytest.raises(PublishError, match="made from example, not other"):
        send(cleaned_output(tmp_path / "b", source=SOURCE | {"name": "other"}))


@pytest.mark.parametrize(
    ("source", "choices", "cause"),
    [
        ({"rehosting_forbidden": True}, {}, "forbid re-hosting"),
        ({"licence": None}, {"public": True}, "No licence is known"),
        ({"licence": "CC BY-NC-ND 4.0"}, {"public": True}, "altered copy"),
        ({"licence": "cc-by-nc-4.0"}, {"licence": "cc0-1.0"}, "is under cc-by-nc-4.0"),
    ],
)
def test_terms_stand_until_the_user_claims_the_rights(hub, tmp_path, source, choices, cause):
    cleaned_output(tmp_path, source=SOURCE | source)
    with pytest.raises(PublishError, match=cause):
        send(tmp_path, **choices)
    assert not hub.server.requests
    assert send(tmp_path, **choices, i_hold_the_rights=True).commits == 1


def test_nothing_becomes_public_by_accident(hub, tmp_path):
    cleaned_output(tmp_path, source=SOURCE | {"licence": None})
    hub.put("tester/open", {".gitattributes": ""})
    with pytest.raises(PublishError, match="is public"):
        send(tmp_path, repo="tester/open")

    assert not send(tmp_path).public
    assert send(tmp_path, public=True, licence="CC BY 4.0").public
    assert not hub.repo(REPO).private
    assert DatasetCard(hub.repo(REPO).files["README.md"].decode()).data.license == "cc-by-4.0"
    with pytest.raises(PublishError, match="No licence is known"):
        send(tmp_path)


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize(
    ("token", "repo", "cause"),
    [
        (None, REPO, "needs a Hub token"),
        ("hf_revoked", REPO, "does not accept the token"),
        (READ_TOKEN, REPO, "read-only"),
        (WRITE_TOKEN, "strangers/washed", "another owner"),
    ],
)
def test_credentials_that_cannot_write_fail_in_the_early_check(hub, token, repo, cause, exists):
    if exists:
        hub.put(repo, {".gitattributes": ""}, private=True)
    hub.log_in(token)
    with pytest.raises(HubError, match=cause) as failure:
        check_access(PublishSettings(repo=repo), SOURCE)
    assert "hf_" not in str(failure.value)


def test_a_bad_output_is_refused(hub, tmp_path):
    cleaned_output(tmp_path, clips(2, gender="f"))
    with pytest.raises(PublishError, match=r"no column 'gendr'.*gender"):
        send(tmp_path, columns="gendr")

    (shard,) = tmp_path.glob("data/*/*/*.parquet")
    shard.write_bytes(shard.read_bytes()[:-20])
    with pytest.raises(OutputError, match="damaged"):
        send(tmp_path)

    run = json.loads((tmp_path / "run.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps(run | {"finished": False}))
    with pytest.raises(OutputError, match="unfinished"):
        send(tmp_path)
    assert not hub.requests("commit")
