import json

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import enhancer
from configs.errors import SpeechwashError
from enhancer.networks.compact import CompactArchitecture, CompactNetwork
from enhancer.weights.checkpoint import SHIPPED, load_checkpoint, save_checkpoint

AUDIO = np.random.default_rng(0).standard_normal(4_000, np.float32)


def test_a_saved_model_loads_from_its_file_or_folder_and_gives_the_same_audio(tmp_path):
    save_checkpoint(
        load_checkpoint(SHIPPED / "compact.safetensors"), tmp_path / "model.safetensors"
    )
    expected = enhancer.load("compact").enhance(AUDIO, 8_000)
    for name in (tmp_path, tmp_path / "model.safetensors"):
        np.testing.assert_array_equal(enhancer.load(name).enhance(AUDIO, 8_000), expected)


def test_a_checkpoint_may_be_read_by_whoever_may_read_other_files(tmp_path):
    save_checkpoint(CompactNetwork(CompactArchitecture(blocks=1)), tmp_path / "model.safetensors")
    (tmp_path / "other").touch()
    assert (tmp_path / "model.safetensors").stat().st_mode == (tmp_path / "other").stat().st_mode


def test_files_that_are_no_enhancer_are_named(tmp_path):
    cut, newer = tmp_path / "cut.safetensors", tmp_path / "newer.safetensors"
    cut.write_bytes((SHIPPED / "compact.safetensors").read_bytes()[:100_000])
    save_file({"x": torch.zeros(1)}, newer, {"speechwash": json.dumps({"format_version": 99})})
    for name, message in [
        (cut, "not a whole safetensors file"),
        (newer, "Upgrade"),
        (SHIPPED / "vqscore.safetensors", "not an enhancer"),
        ("compcat", "Did you mean 'compact'"),
        ("py:no_such_module:f", "Cannot import"),
        ("py:./my.py:f", "without its folder or .py"),
        ("py:json", "py:MODULE:FUNCTION"),
    ]:
        with pytest.raises(SpeechwashError, match=message):
            enhancer.load(name)


def test_a_users_function_cannot_spoil_its_input_or_change_the_length(tmp_path, monkeypatch):
    (tmp_path / "own_enhancers.py").write_text(
        "def halve(x, rate):\n    x /= 2\n    return x\n\ndef cut(x, rate):\n    return x[1:]\n"
        "def both(x, rate):\n    return x, rate\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    audio = AUDIO.copy()
    np.testing.assert_array_equal(
        enhancer.load("py:own_enhancers:halve").enhance(audio, 8_000), AUDIO / 2
    )
    np.testing.assert_array_equal(audio, AUDIO)
    with pytest.raises(SpeechwashError, match="keep the length"):
        enhancer.load("py:own_enhancers:cut").enhance(audio, 8_000)
    with pytest.raises(SpeechwashError, match="returned a tuple"):
        enhancer.load("py:own_enhancers:both").enhance(audio, 8_000)
