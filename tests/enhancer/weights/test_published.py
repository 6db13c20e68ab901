import json
import runpy

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file as save_arrays
from safetensors.torch import save, save_file

import enhancer
from enhancer.networks.paper_offline import PaperOffline, PaperOfflineArchitecture
from enhancer.networks.paper_realtime import PaperRealtime, PaperRealtimeArchitecture
from enhancer.networks.paper_units import polar_features, predicted_spectrum
from enhancer.weights.errors import CheckpointError
from enhancer.weights.published import RELEASES, network_from_published, published_tensors
from tests.support.causal import agreement_db, noise, random_causal_network, whole
from tests.support.hub import hub  # noqa: F401
from tests.support.shared_data import shared

CASES = {
    "offline_8000": ("offline", {}, 40),
    "offline_22050": ("offline", {}, 40),
    "realtime_16000_exit3_ahead0": ("realtime", {"exit_layer": 3, "look_ahead": 0}, 60),
    "realtime_16000_exit8_ahead1": ("realtime", {"exit_layer": 8, "look_ahead": 1}, 60),
    "realtime_8000_exit12_ahead2": ("realtime", {"exit_layer": 12, "look_ahead": 2}, 60),
}


@pytest.fixture(scope="module")
def seeded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seeded")
    make = runpy.run_path(str(shared("conformance/seeded_weights.py")))["seeded_weights"]
    for layout in ("offline", "realtime"):
        save_arrays(make(layout), folder / f"{layout}.safetensors")
    return folder


def small(layout):
    if layout == "realtime":
        return random_causal_network("paper", blocks=4)
    torch.manual_seed(0)
    network = PaperOffline(PaperOfflineArchitecture(blocks=2, channels=16))
    torch.nn.init.ones_(network.decoder.magnitude.heads[0].bias)
    return network.eval()


@pytest.mark.parametrize("name", CASES)
def test_conformance(seeded, name):
    layout, setting, least_db = CASES[name]
    case = np.load(shared(f"conformance/{name}.npz"))
    model = enhancer.load(seeded / f"{layout}.safetensors", device="cpu", **setting)
    magnitude, phase = model.predict_spectrum(case["magnitude_in"][None], case["phase_in"][None])
    expected = case["magnitude_out"] * np.exp(1j * case["phase_out"])
    decibels = agreement_db(expected, (magnitude * torch.exp(1j * phase))[0].numpy())
    print(f"{name}: {decibels:.1f} dB")
    assert decibels >= least_db


@pytest.mark.parametrize("name", CASES)
def test_the_features_and_their_inverse_conform(name):
    case = np.load(shared(f"conformance/{name}.npz"))
    stft = small(CASES[name][0]).stft(int(case["sample_rate"]))
    spectrum = stft.analyse(torch.from_numpy(case["waveform_in"])[None])[0].T
    magnitude, phase = polar_features(torch.view_as_real(spectrum)).numpy().transpose(2, 0, 1)
    expected = case["magnitude_in"] * np.exp(1j * case["phase_in"])
    assert agreement_db(expected, magnitude * np.exp(1j * phase)) > 80

    outputs = (torch.from_numpy(case[key]).T[None] for key in ("magnitude_out", "phase_out"))
    spectrum = torch.view_as_complex(predicted_spectrum(*outputs, mute=True))
    samples = stft.hop * (spectrum.shape[1] - 1)
    waveform = stft.synthesise(spectrum, samples)[0].numpy()
    assert agreement_db(case["waveform_out"][:samples], waveform) > 80


@pytest.mark.parametrize("layout", ["offline", "realtime"])
def test_our_networks_have_the_released_names_and_shapes(layout):
    released = json.loads(shared(f"conformance/{layout}.tensors.json").read_text())
    with torch.device("meta"):
        if layout == "offline":
            network = PaperOffline(PaperOfflineArchitecture())
        else:
            network = PaperRealtime(PaperRealtimeArchitecture())
    assert {name: list(x.shape) for name, x in published_tensors(network).items()} == released


def test_parameter_counts_are_the_published_ones():
    with torch.device("meta"):
        offline = PaperOffline(PaperOfflineArchitecture())
        realtime = PaperRealtime(PaperRealtimeArchitecture())
    assert sum(p.numel() for p in offline.parameters()) == 9_607_747
    assert sum(p.numel() for p in realtime.parameters()) == 3_702_979


def test_a_frame_that_is_mostly_zero_is_muted():
    magnitude = torch.tensor([[1.0, 1.0, -1.0, -1.0], [1.0, -1.0, -1.0, -1.0]])
    spectrum = predicted_spectrum(magnitude, torch.zeros_like(magnitude), mute=True)
    assert spectrum.abs().sum((1, 2)).bool().tolist() == [True, False]


@pytest.mark.parametrize(
    ("name", "layout", "notice"),
    [
        ("reuse", "offline", ""),
        ("reuse-laughter", "offline", "its own terms"),
        ("nvidia/RE-USE", "offline", "non-commercial"),
        ("reuse-realtime", "realtime", "non-commercial"),
        ("nvidia/Real-time_RE-USE", "realtime", "non-commercial"),
    ],
)
def test_a_release_loads_by_name_at_its_pinned_revision(hub, capsys, name, layout, notice):  # noqa: F811
    network, release = small(layout), RELEASES[name]
    hub.put(release.repo_id, {"model.safetensors": "a later, broken upload"}, kind="model")
    repo = hub.repo(release.repo_id, "model")
    pinned = {"model.safetensors": save(published_tensors(network))}
    repo.commits = {release.revision: pinned} | repo.commits

    waveform = noise(1000)
    enhanced = enhancer.load(name, device="cpu").enhance(waveform, 8000)
    assert agreement_db(whole(network, waveform, 8000), enhanced) > 60
    said = capsys.readouterr().err
    assert notice in said
    assert ("Licence" in said) == bool(notice)


@pytest.mark.parametrize("layout", ["offline", "realtime"])
def test_a_damaged_layout_is_refused_by_tensor_name(layout):
    tensors, name = published_tensors(small(layout)), "TSMamba.1.freq_mamba.backward_blocks.D"
    with pytest.raises(CheckpointError, match=f"{name} is missing"):
        network_from_published({key: x for key, x in tensors.items() if key != name})
    with pytest.raises(CheckpointError, match=f"{name} has shape"):
        network_from_published(tensors | {name: torch.zeros(3)})
    with pytest.raises(CheckpointError, match="no tensor extra"):
        network_from_published(tensors | {"extra": torch.zeros(3)})


def test_other_weights_are_refused(tmp_path):
    save_file({"layer.weight": torch.zeros(2)}, tmp_path / "other.safetensors")
    with pytest.raises(CheckpointError, match="neither"):
        enhancer.load(tmp_path / "other.safetensors")


@pytest.mark.parametrize("samples", [1, 159, 839])
def test_the_offline_network_keeps_the_last_part_of_a_hop(samples):
    enhanced = whole(small("offline"), noise(samples), 8000)
    assert enhanced.shape == (samples,)
    assert np.isfinite(enhanced).all()
    assert enhanced[-39:].all()


@pytest.mark.parametrize("layout", ["offline", "realtime"])
def test_regression_reaches_every_weight(layout):
    network = small(layout)
    network = (network.select() if layout == "realtime" else network).train().requires_grad_()
    prediction = network.predict(torch.from_numpy(noise(480))[None], 8000)
    assert prediction.magnitude.shape[2] == prediction.phase.shape[2] == 161
    prediction.waveform.square().sum().backward()
    for name, parameter in network.named_parameters():
        assert parameter.grad.isfinite().all(), name
        assert parameter.grad.any() or name.endswith("conv.bias"), name  # A norm may cancel these.


def test_the_generator_starts_near_zero_and_learns():
    torch.manual_seed(0)
    generator = PaperOffline(PaperOfflineArchitecture(blocks=1, channels=8, guided=True))
    waveform = torch.from_numpy(noise(480))[None]
    estimate = waveform / 2
    assert generator(waveform, 8000, estimate).norm() < 0.05 * estimate.norm()

    optimiser, losses = torch.optim.Adam(generator.parameters(), 5e-3), []
    for _ in range(12):
        loss = (estimate + generator(waveform, 8000, estimate) - waveform).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0] / 3
