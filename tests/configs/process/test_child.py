import signal
import subprocess
import sys

import pytest

from configs.process.child import ChildDied


@pytest.mark.parametrize(
    ("code", "words", "crashed"),
    [
        (-signal.SIGSEGV, "was killed by SIGSEGV", True),
        (-signal.SIGTERM, "was killed by SIGTERM", False),
        (0xC0000005, "was killed by an access violation", True),
        (1, "exited with 1", False),
        (-40, "exited with -40", False),  # A real-time signal, which has no name.
    ],
)
def test_a_death_is_named(code, words, crashed):
    death = ChildDied(code, "")
    assert (str(death), death.crashed) == (words, crashed)


def test_the_decoder_needs_no_signal_that_windows_lacks():
    script = "import signal; del signal.SIGBUS, signal.SIGKILL; import catalogs.audio.isolated"
    subprocess.run([sys.executable, "-c", script], check=True)
