import numpy as np
import pytest

from catalogs.audio.samples import join
from enhancer.inference.chunking import join_chunks, overlapping_chunks

SIZE, OVERLAP = 40, 9


@pytest.mark.parametrize("seed", range(3))
def test_any_length_in_any_blocks_gives_the_same_chunks_and_joins_back(seed):
    rng = np.random.default_rng(seed)
    for samples in range(4 * SIZE):
        audio = rng.standard_normal(samples, np.float32)
        blocks = np.split(audio, np.sort(rng.integers(samples + 1, size=rng.integers(12))))
        chunks = list(overlapping_chunks(blocks, SIZE, OVERLAP))
        whole = list(overlapping_chunks([audio], SIZE, OVERLAP))
        assert [chunk.tolist() for chunk in chunks] == [chunk.tolist() for chunk in whole]
        assert all(min(samples, SIZE / 2) <= len(chunk) <= SIZE for chunk in chunks)
        np.testing.assert_array_equal(join(join_chunks(chunks, OVERLAP)), audio)


def test_output_begins_before_the_input_is_all_read():
    read = []
    blocks = (read.append(number) or np.ones(10, np.float32) for number in range(1_000))
    next(join_chunks(overlapping_chunks(blocks, SIZE, OVERLAP), OVERLAP))
    assert len(read) < 15
