"""A corpus that a test can edit, and ways to look at what `clean` made of it."""

import contextlib
import io
import json
import os
import subprocess
import sys
import time

import numpy as np
import psutil
import soundfile

from catalogs.store.reader import open_output
from flows.runtime.machine import WorkerResources

RATE = 8000
COMMAND = [sys.executable, "-P", "-m", "flows.cli"]


class Corpus:
    """Clip n is a tone of `samples(n)` samples. Its manifest claims ten seconds, so that a few
    clips fill several shards."""

    def __init__(self, folder, count):
        self.folder, self.manifest, self.rows = folder, folder / "manifest.jsonl", {}
        folder.mkdir(parents=True)
        for number in range(count):
            self.add(number)

    @staticmethod
    def samples(number):
        return 2000 + number

    def add(self, number, **columns):
        self.record(number)
        row = {"audio_filepath": f"c{number}.wav", "text": f"Text {number}.", "duration": 10}
        self.rows[number] = row | columns
        self.save()

    def record(self, number, level=0.4):
        tone = level * np.sin(np.arange(self.samples(number)) * (0.2 + number / 100))
        soundfile.write(self.folder / f"c{number}.wav", tone, RATE)

    def save(self):
        draft = self.folder / "draft"  # A schedule may read the manifest at any moment.
        draft.write_text("".join(json.dumps(row) + "\n" for row in self.rows.values()))
        draft.replace(self.manifest)


class Diary:
    """What `tests.support.enhancers.watched` has seen."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        (folder / "calls").touch()

    def calls(self):
        """(clip number, pid, threads) of each call."""
        lines = [line.split() for line in (self.folder / "calls").read_text().splitlines()]
        return [(int(size) - Corpus.samples(0), int(pid), threads) for size, pid, threads in lines]

    def take(self):
        """The numbers of the clips enhanced since the last `take`."""
        numbers = sorted(number for number, _, _ in self.calls())
        (self.folder / "calls").write_text("")
        return numbers

    def trap(self, kind, number):
        path = self.folder / f"{kind}-{Corpus.samples(number)}"
        path.touch()
        return path


def rows_of(location):
    """By id. It fails on a repeated id, or on a file in `data` that run.json does not list."""
    output = open_output(location)
    rows, dropped = list(output.rows()), list(output.dropped())
    ids = [row["id"] for row in rows + dropped]
    assert len(ids) == len(set(ids))
    assert set(output.folder.sizes("data")) == {shard.path for shard in output.shards()}
    return {row["id"]: row for row in rows}


def dropped_of(location):
    return {row["id"]: row["reason"] for row in open_output(location).dropped()}


def audio_of(row):
    return soundfile.read(io.BytesIO(row["audio"]["bytes"]), dtype="float32")


def speechwash(*arguments, **options):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return result


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def listening_hosts(process):
    """The addresses on which a process and its descendants accept connections."""
    sockets = []
    for one in [process, *process.children(recursive=True)]:
        # One that is exiting may be gone by now, and Linux hides its files even before that.
        with contextlib.suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            sockets += one.net_connections()
    return {socket.laddr.ip for socket in sockets if socket.status == psutil.CONN_LISTEN}


@contextlib.contextmanager
def dask_cluster(folder, workers):
    """A real scheduler and worker processes on loopback. Yields the address and the workers."""
    import distributed

    file = folder / f"scheduler-{workers}.json"
    common = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    roles = [["scheduler", "--port", "0"], *[["worker", "--no-nanny", "--nthreads", "1"]] * workers]
    processes = [
        subprocess.Popen(
            [sys.executable, "-P", "-m", "dask", *role, *common, "--scheduler-file", file],
            env=os.environ | WorkerResources(threads=1).environment,
            stderr=subprocess.DEVNULL,
        )
        for role in roles
    ]
    try:
        with distributed.Client(scheduler_file=file, set_as_default=False, timeout=300) as client:
            client.wait_for_workers(workers, timeout=300)
            address = client.scheduler.address
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()
