import contextlib
import functools
import subprocess
import sys
import threading
import time

import pytest

from catalogs.store import lock
from catalogs.store.folder import OutputFolder
from catalogs.store.lock import OutputBusy, check_lease, lease


@pytest.fixture(params=["disk", "object store"])
def folder(request, tmp_path):
    return OutputFolder(tmp_path if request.param == "disk" else f"memory://{tmp_path}")


def leave_lease(folder, **terms):
    folder.write_json(f"{lock.LEASES}/other.json", lock._terms() | terms)


def test_a_lease_from_another_machine_holds_until_it_expires(folder):
    leave_lease(folder, processes="elsewhere", host="node7", pid=2**22 + 1)
    with pytest.raises(OutputBusy, match="on node7"), lease(folder):
        pass
    leave_lease(folder, processes="elsewhere", expires=time.time() - 1)
    with lease(folder) as held:
        check_lease(folder, held)
        with pytest.raises(OutputBusy, match="lost its lock"):
            check_lease(folder, f"{lock.LEASES}/other.json")
    assert not folder.sizes(lock.LEASES)


def test_the_lease_of_a_dead_process_is_taken_at_once(folder):
    with subprocess.Popen([sys.executable, "-c", ""]) as process:
        pass
    leave_lease(folder, pid=process.pid)
    with lease(folder) as held:
        assert list(folder.sizes(lock.LEASES)) == [held]


def test_a_lease_is_renewed_while_it_is_held(folder, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.3)
    with lease(folder) as held:
        first = folder.read_json(held)["expires"]
        deadline = time.monotonic() + 30
        while folder.read_json(held)["expires"] == first:
            assert time.monotonic() < deadline
            time.sleep(0.02)


def test_runs_that_start_together_never_overlap(folder, monkeypatch):
    """All may give way at once, so each tries until it has had its turn."""
    if not folder.is_local:  # fsspec's memory store cannot list a file that is being removed.
        one_request = threading.Lock()

        def alone(method, name):
            with one_request:
                return method(name)

        for name in ("sizes", "remove"):
            monkeypatch.setattr(folder, name, functools.partial(alone, getattr(folder, name)))
    start, inside, most = threading.Barrier(4), [], []

    def contend():
        start.wait()
        while True:
            with contextlib.suppress(OutputBusy), lease(folder):
                inside.append(1)
                time.sleep(0.1)
                most.append(len(inside))
                return inside.pop()

    threads = [threading.Thread(target=contend) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert most == [1] * 4


def test_a_message_shows_no_password_of_the_output(tmp_path):
    folder = OutputFolder(f"memory://me:s3cret@host{tmp_path}")
    with pytest.raises(OutputBusy, match="memory://host/"):
        check_lease(folder, "none")
