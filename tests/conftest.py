"""Fixtures that tests of several packages use."""

from tests.support.browser import browser, open_page
from tests.support.hub import hub
from tests.support.judges import campplus_file, full_guard, recogniser, sentences

__all__ = ["browser", "campplus_file", "full_guard", "hub", "open_page", "recogniser", "sentences"]
