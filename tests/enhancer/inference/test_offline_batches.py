"""What the offline enhancer does on a GPU, run on the CPU: batches, overlap, and precision."""

import threading

import numpy as np
import pytest
import torch

from configs.errors import SettingsError
from enhancer.inference.base import ModelError
from enhancer.inference.offline import OfflineEnhancer
from enhancer.kernels.backends import use_backend
from enhancer.kernels.precision import offered_precisions
from enhancer.networks.paper_offline import PaperOffline, PaperOfflineArchitecture
from enhancer.networks.two_stage import TwoStage

CPU = torch.device("cpu")
RATE = 8_000


class Doubler(torch.nn.Module):
    def __init__(self, room=1000):
        super().__init__()
        self.room, self.shapes = room, []

    def forward(self, waveform, sample_rate):
        self.shapes.append(tuple(waveform.shape))
        if len(waveform) > self.room:
            raise torch.OutOfMemoryError
        return 2 * waveform


def as_on_a_gpu(network, chunks=8):
    model = OfflineEnhancer("test", "digest", network, CPU)
    model.overlap_work, model.batch_samples = True, chunks * 8 * RATE
    return model


def noise(samples, seed=0):
    return np.random.default_rng(seed).normal(0, 0.1, samples).astype(np.float32)


def small_paper_network():
    torch.manual_seed(0)
    network = PaperOffline(PaperOfflineArchitecture(blocks=1, channels=32))
    torch.nn.init.ones_(network.decoder.magnitude.heads[0].bias)  # or every frame is muted
    return network


@pytest.mark.parametrize("backend", ["numba", "reference"])
def test_a_clip_does_not_depend_on_its_batch(backend):
    model, batches = as_on_a_gpu(small_paper_network()), []
    model.network.entrance.register_forward_hook(lambda _, x, y: batches.append(len(y)))
    sizes = [900, 1300, 900, 945, 985, 1025, 100]  # four of them end at each phase of the stride
    clips = [(noise(size, seed) * 2**seed, RATE) for seed, size in enumerate(sizes)]
    clips.append((noise(1000), 11_025))
    with use_backend(backend):
        results = model.enhance_many(clips)
    assert batches == [6, 1, 1]
    for together, clip in zip(results, clips, strict=True):
        assert together.std() > 1e-3
        np.testing.assert_allclose(together, model.enhance(*clip), atol=1e-4)


def test_other_networks_are_never_given_padding():
    network, clips = Doubler(), [(noise(size), RATE) for size in (900, 1000, 900)]
    as_on_a_gpu(network).enhance_many(clips)
    assert network.shapes == [(1, 1000), (2, 900)]


def test_the_batch_is_halved_until_it_fits():
    network, waveform = Doubler(room=3), noise(100 * RATE)
    np.testing.assert_allclose(as_on_a_gpu(network).enhance(waveform, RATE), 2 * waveform)
    batches = [batch for batch, _ in network.shapes]
    assert batches[:3] == [8, 4, 2]
    assert max(batches[3:]) == 2


def test_no_room_for_one_chunk_is_a_clear_error():
    with pytest.raises(ModelError, match="too little free memory"):
        as_on_a_gpu(Doubler(room=0)).enhance(noise(20 * RATE), RATE)


def test_decoding_goes_on_while_the_network_runs():
    decoded = threading.Event()

    class Waiting(Doubler):
        def forward(self, waveform, sample_rate):
            assert decoded.wait(timeout=20)
            return super().forward(waveform, sample_rate)

    def blocks():
        yield noise(17 * RATE)  # enough to start on the first chunk
        decoded.set()

    restored = as_on_a_gpu(Waiting(), chunks=1).enhance_blocks(blocks(), RATE)
    assert sum(map(len, restored)) == 17 * RATE


@pytest.mark.parametrize(("rate", "seconds"), [(16_000, 8), (48_000, 8), (192_000, 2)])
def test_the_paper_network_gets_shorter_chunks_above_48_khz(rate, seconds):
    model = OfflineEnhancer("test", "", TwoStage(small_paper_network(), Doubler()), CPU)
    model.network = Doubler()
    model.enhance(noise(20 * rate), rate)
    assert max(samples for _, samples in model.network.shapes) == seconds * rate


def test_a_precision_that_the_device_lacks_is_refused():
    with pytest.raises(SettingsError, match=r"'tf32' is not available.*float32"):
        OfflineEnhancer("test", "", Doubler(), CPU, "tf32")


@pytest.mark.skipif("bfloat16" not in offered_precisions(CPU), reason="no bfloat16 instructions")
def test_bfloat16_is_close_and_counts_as_another_model():
    exact, fast = (
        OfflineEnhancer("test", "digest", small_paper_network(), CPU, precision)
        for precision in ("float32", "bfloat16")
    )
    expected, result = (model.enhance(noise(1000), RATE) for model in (exact, fast))
    assert result.dtype == np.float32
    assert 1e-4 < np.linalg.norm(result - expected) / np.linalg.norm(expected) < 0.2
    assert exact.digest == "digest" != fast.digest
