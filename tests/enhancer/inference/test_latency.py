import pytest

from enhancer.inference.latency import FrameTimes, LatencyError, choose_setting
from enhancer.networks.causal import CausalArchitecture

SETTINGS = CausalArchitecture().settings


def machine(ms_per_block):
    return lambda exit_layer: FrameTimes(ms_per_block * exit_layer, ms_per_block * exit_layer + 1)


@pytest.mark.parametrize(
    ("ms_per_block", "budget_ms", "expected"),
    [
        (1, 200, (12, 2)),
        (1, 79, (12, 1)),
        (1, 60, (12, 0)),
        (1, 48, (7, 0)),
        (1, 44, (3, 0)),
        (1, 71, (10, 1)),  # Look-ahead is worth more than the last few blocks.
        (1, 64, (12, 0)),  # It is worth less than the first few.
        (4, 500, (4, 2)),  # Deeper exits would fit the budget, and never keep up.
    ],
)
def test_the_best_setting_that_fits_is_chosen(ms_per_block, budget_ms, expected):
    assert choose_setting(SETTINGS, budget_ms, machine(ms_per_block)) == expected


@pytest.mark.parametrize(
    ("ms_per_block", "budget_ms", "message"),
    [(1, 30, r"needs 44\.0 ms"), (1, 43.9, r"needs 44\.0 ms"), (7, 500, "21 ms for each 20 ms")],
)
def test_it_says_why_none_fits(ms_per_block, budget_ms, message):
    with pytest.raises(LatencyError, match=f"No setting fits.*{message}"):
        choose_setting(SETTINGS, budget_ms, machine(ms_per_block))
