import re
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from safetensors import safe_open

import enhancer
from configs.errors import SpeechwashError
from configs.streaming import ModelExportSettings
from enhancer.inference.export_model import export_model
from enhancer.weights.checkpoint import save_checkpoint
from tests.support.causal import agreement_db, noise, random_causal_network, whole

DOCS = Path(__file__).parents[3] / "docs" / "realtime.md"


def exported(tmp_path, network, name, **settings):
    source = tmp_path / "source.safetensors"
    save_checkpoint(network, source)
    export_model(tmp_path / name, ModelExportSettings(model=str(source), **settings))
    return tmp_path / name


def documented_runner():
    (code,) = [c for c in re.findall(r"```python\n(.*?)```", DOCS.read_text(), re.S) if "onnx" in c]
    names = {}
    exec(code, names)
    return names["enhance_hops"]


@pytest.mark.parametrize(("size", "look_ahead"), [("compact", 2), ("paper", 1)])
def test_the_onnx_graph_run_as_documented_agrees_with_pytorch(tmp_path, size, look_ahead):
    network = random_causal_network(size, blocks=2, first_exit=1)
    path = exported(tmp_path, network, "step.onnx", exit_layer=1, look_ahead=look_ahead)
    waveform = noise(140 * 320 if size == "compact" else 25 * 320)
    waveform[1000:3000] = 0
    hops = np.pad(waveform, (0, (1 + look_ahead) * 320)).reshape(-1, 320)
    enhanced = np.concatenate(list(documented_runner()(str(path), hops)))
    expected = whole(network, waveform, 16_000, 1, look_ahead)
    assert agreement_db(expected, enhanced[(1 + look_ahead) * 320 :]) > 70

    facts = onnxruntime.InferenceSession(path).get_modelmeta().custom_metadata_map
    assert (facts["format_version"], facts["look_ahead"]) == ("1", str(look_ahead))
    for local_path in (sys.prefix + "/lib", str(Path(enhancer.__file__).parent)):
        assert local_path.encode() not in path.read_bytes()


@pytest.mark.parametrize("size", ["compact", "paper"])
def test_a_pruned_checkpoint_holds_one_setting(tmp_path, size):
    network, waveform = random_causal_network(size, blocks=5), noise(800)
    path = exported(tmp_path, network, "pruned.safetensors", exit_layer=4, look_ahead=1)
    enhanced = enhancer.load(path, "cpu").enhance(waveform, 8000)
    assert agreement_db(whole(network, waveform, 8000, 4, 1), enhanced) > 70
    with safe_open(path, "pt") as file:
        parts = set(re.findall(r"(?:blocks|entrances|decoders)\.\d+", " ".join(file.keys())))
    assert parts == {"entrances.1", "decoders.4", *(f"blocks.{n}" for n in range(4))}
    with pytest.raises(SpeechwashError, match="only 4"):
        enhancer.load(path, exit_layer=3)


def test_nothing_is_overwritten_or_misnamed(tmp_path):
    (tmp_path / "mine.onnx").write_text("mine")
    with pytest.raises(SpeechwashError, match="--overwrite"):
        export_model(tmp_path / "mine.onnx", ModelExportSettings())
    assert (tmp_path / "mine.onnx").read_text() == "mine"
    with pytest.raises(SpeechwashError, match=r"\.safetensors or \.onnx"):
        export_model(tmp_path / "model.pt", ModelExportSettings())
