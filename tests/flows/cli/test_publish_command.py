import numpy as np
import pytest
from huggingface_hub import ModelCard
from typer.testing import CliRunner

import enhancer
from catalogs.hub.client import HubError
from catalogs.hub.models import fetch_model
from configs.errors import SpeechwashError
from flows.cli.app import build_app
from tests.support.outputs import cleaned_output


def publish(*arguments):
    result = CliRunner().invoke(
        build_app(), ["publish", *map(str, arguments)], catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture
def model_folder(tmp_path):
    import torch

    from enhancer.weights.checkpoint import build_network, save_checkpoint

    network = build_network({"kind": "compact"})
    with torch.no_grad():
        for parameter in network.parameters():
            parameter += 0.01 * torch.randn_like(parameter)
    save_checkpoint(network, tmp_path / "model.safetensors")
    (tmp_path / "README.md").write_text("---\nlicense: apache-2.0\n---\n# Ours\n\nTrained on X.\n")
    (tmp_path / "optimiser.pt").write_text("stays behind")
    return tmp_path


def test_a_dry_run_lists_offline_what_then_goes(hub, tmp_path):
    cleaned_output(tmp_path, [{"id": "a", "age": 30, "topic": "x"}, {"id": "b", "language": "nl"}])
    listing = publish(tmp_path, "tester/washed", "--dry-run", "--columns", "topic")
    assert not hub.server.requests
    assert ", topic\nLeft out, unless named in --columns: age\n" in listing

    assert "(private)" in publish(tmp_path, "hf:tester/washed", "--columns", "topic")
    listed = {line.split()[0] for line in listing.splitlines() if line.startswith("  ")}
    assert listed == hub.repo("tester/washed").files.keys() - {".gitattributes"}


def test_a_published_enhancer_loads_by_its_hub_id(hub, model_folder):
    publish(model_folder, "tester/enhancer", "--public")
    repo = hub.repo("tester/enhancer", "model")
    card = ModelCard(repo.files["README.md"].decode())
    assert (card.data.license, card.data.pipeline_tag) == ("apache-2.0", "audio-to-audio")
    assert "Trained on X." in card.text
    assert "--model tester/enhancer" in card.text
    assert "optimiser.pt" not in repo.files
    assert "up to date" in publish(model_folder, "tester/enhancer")

    hub.log_in(None)
    noise = np.random.default_rng(0).normal(0, 0.1, 8000).astype(np.float32)
    ours, fetched = (enhancer.load(name, "cpu") for name in (model_folder, "tester/enhancer"))
    assert fetched.digest == ours.digest
    np.testing.assert_array_equal(fetched.enhance(noise, 16000), ours.enhance(noise, 16000))


def test_weights_need_a_licence_to_be_public_and_must_load(hub, model_folder):
    bare = (model_folder / "model.safetensors").rename(model_folder / "best.safetensors")
    with pytest.raises(SpeechwashError, match="No licence is known"):
        publish(bare, "tester/enhancer", "--public")
    assert "(private)" in publish(bare, "tester/enhancer")
    bare.write_bytes(bare.read_bytes()[:-100])
    with pytest.raises(SpeechwashError, match="not a whole safetensors file"):
        publish(bare, "tester/enhancer")


def test_a_card_that_the_hub_rejects_is_explained(hub, model_folder):
    (model_folder / "README.md").write_text("---\nlanguage: [zh-CN]\n---\n")
    with pytest.raises(HubError, match="zh-CN is no ISO 639 code"):
        publish(model_folder, "tester/enhancer")


def test_fetching_a_model_is_pinned_selective_and_works_offline_afterwards(hub):
    first = hub.put("a/b", {"model.safetensors": "one", "run.py": "x"}, kind="model")
    hub.put("a/b", {"model.safetensors": "two"}, kind="model")
    assert [path.read_text() for path in fetch_model("a/b", first).parent.iterdir()] == ["one"]
    assert fetch_model("a/b").read_text() == "two"
    with pytest.raises(HubError, match="no model a/c, or it is private"):
        fetch_model("a/c")
    hub.put("a/d", {"model.onnx": "other"}, kind="model")
    with pytest.raises(HubError, match=r"no model\.safetensors in the model a/d"):
        fetch_model("a/d")
    hub.fail("info", *[503] * 3)
    assert fetch_model("a/b").read_text() == "two"
