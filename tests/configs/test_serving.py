from datetime import timedelta

import pytest
from pydantic import ValidationError

from configs.serving import ScheduledCorpus


def every(value):
    return ScheduledCorpus(source="a", output="b", every=value).every


@pytest.mark.parametrize("value", ["99999999999d", "9" * 400 + "s", "3000000d", 10**12])
def test_an_interval_beyond_the_calendar_is_refused(value):
    with pytest.raises(ValidationError, match="every"):
        every(value)


def test_intervals_have_units():
    assert [every("1.5h"), every("365d")] == [timedelta(minutes=90), timedelta(days=365)]
