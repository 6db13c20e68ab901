"""How soon `review` opens and answers: python -m tests.benchmarks.review OUT

`tests.benchmarks.selection` makes a large output. Times are the server's CPU time and the clock's.
"""

import argparse
import contextlib
import re
import subprocess
import time

import psutil

from tests.support.cleaning import COMMAND
from tests.support.reviewing import send

QUESTIONS = {
    "condition": ("clips", {"where": "mos_after > 4 and overlap = 0"}),
    "condition, sorted": ("clips", {"where": "mos_after > 2", "order_by": "snr_before"}),
    "search": ("clips", {"search": "etao"}),
    "sorted by text": ("clips", {"order_by": "text"}),
    "voices": ("voices", {}),
    "histogram": ("plot", {"column": "mos_after"}),
    "decision": ("decide", {"kind": "reject", "place": 5}),
    "condition, after it": ("clips", {"where": "mos_after > 4 and decision is null"}),
    "undo": ("undo", {}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out")
    command = [*COMMAND, "review", parser.parse_args().out]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        server = psutil.Process(process.pid)

        @contextlib.contextmanager
        def timed(name):
            cpu, clock = sum(server.cpu_times()[:2]), time.monotonic()
            yield
            cpu, clock = sum(server.cpu_times()[:2]) - cpu, time.monotonic() - clock
            print(f"{name:<20} {cpu:5.2f} s of CPU, {clock:5.2f} s by the clock")

        try:
            with timed("start to first rows"):
                url = re.search(r"http\S+", process.stdout.readline())[0]
                assert send(url, "/")[0] == send(url, "/api/clips", {})[0] == 200
            for name, (path, body) in QUESTIONS.items():
                with timed(name):
                    assert send(url, f"/api/{path}", body)[0] == 200
            print(f"{server.memory_info().rss / 1e9:.2f} GB")
        finally:
            process.terminate()


if __name__ == "__main__":
    main()
