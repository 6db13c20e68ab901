"""The same flow on Dask, on Slurm and into S3, all on loopback."""

import logging
import os
import socket

import psutil
import pytest

from catalogs.store.folder import OutputError
from configs.cleaning import ExecutorSettings
from flows.runtime.cluster import ClusterError, DaskWorkers
from flows.runtime.workers import WorkFailed
from tests.support import slurm
from tests.support.cleaning import dask_cluster, is_running, listening_hosts, rows_of, wait_for

LOOPBACK = "127.0.0.1"


def test_a_scheduler_gives_the_same_rows_though_a_worker_dies(clean, corpus, out, diary, tmp_path):
    pytest.importorskip("distributed")
    clean(corpus.manifest, tmp_path / "local")
    diary.take()
    diary.trap("die-once", 2)
    with dask_cluster(tmp_path, 2) as (address, (first, second)):
        clean(corpus.manifest, out, f"executor.address={address}", inline=False)
        wait_for(lambda: first.poll() or second.poll())
        assert {first.poll(), second.poll()} == {None, -9}
    assert rows_of(out) == rows_of(tmp_path / "local")
    assert {pid for _, pid, _ in diary.calls()} == {first.pid, second.pid}


def test_local_dask_workers_get_a_gpu_each_and_listen_on_loopback(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("flows.runtime.machine.visible_gpus", lambda: ["4", "6"])
    with DaskWorkers(ExecutorSettings(kind="dask"), "auto") as workers:
        assert workers.count == 2
        seen = workers._client.run(os.getenv, "CUDA_VISIBLE_DEVICES")
        assert sorted(seen.values()) == ["4", "6"]
        assert listening_hosts(psutil.Process()) == {LOOPBACK}
        worker = psutil.Process(workers.run(os.getpid))
    wait_for(lambda: not is_running(worker))


@pytest.fixture
def on_slurm(tmp_path, monkeypatch):
    """Starts workers on the stand-in. Its arguments are those of `executor.slurm`."""
    pytest.importorskip("dask_jobqueue")
    slurm.install(tmp_path / "slurm", monkeypatch)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("flows.runtime.slurm.POLL_SECONDS", 0.2)

    def start(workers=1, **options):
        options |= {"interface": "lo"}
        return DaskWorkers(ExecutorSettings(kind="slurm", workers=workers, slurm=options), "auto")

    return start


def test_slurm_jobs_are_replaced_when_they_die_early_or_retire(on_slurm, tmp_path):
    def limits(dask_worker):
        return dask_worker.lifetime, dask_worker.memory_manager.memory_limit

    def retire(dask_worker):  # What its lifetime's timer does.
        dask_worker.loop.add_callback(dask_worker.close_gracefully)

    first_dies = f"mkdir '{tmp_path}/died' && exit 1"
    with on_slurm(
        minutes=60, cores=3, gpu=True, partition="long", prologue=[first_dies]
    ) as workers:
        assert workers.run(os.getenv, "NUMBA_NUM_THREADS") == "3"
        first = psutil.Process(workers.run(os.getpid))
        assert listening_hosts(first) == listening_hosts(psutil.Process()) == {LOOPBACK}
        ((lifetime, memory_limit),) = workers._client.run(limits).values()
        assert 45 * 60 <= lifetime <= 55 * 60 and not memory_limit
        workers._client.run(retire, on_error="ignore")
        wait_for(lambda: not is_running(first))
        last = psutil.Process(workers.run(os.getpid))
    wait_for(lambda: not is_running(last))
    scripts = [path.read_text() for path in (tmp_path / "slurm").glob("job.??????")]
    assert len(scripts) == 3
    for line in ("#SBATCH --gpus=1", "#SBATCH -p long", "#SBATCH -t 01:00:00", "tls://"):
        assert line in scripts[0]


def test_jobs_that_never_join_stop_the_run(on_slurm):
    with (
        on_slurm(prologue=["exit 1"]) as workers,
        pytest.raises(WorkFailed, match=r"3 Slurm jobs in a row .* slurm-\d+\.out"),
    ):
        workers.run(os.getpid)


def test_a_replacement_that_slurm_refuses_stops_the_run(on_slurm, tmp_path):
    close_the_queue = f"ln -sf /bin/false '{tmp_path}/slurm/sbatch'"
    with (
        on_slurm(prologue=[close_the_queue, "exit 1"]) as workers,
        pytest.raises(WorkFailed, match="sbatch now refuses"),
    ):
        workers.run(os.getpid)


def test_a_job_that_slurm_refuses_stops_the_run(on_slurm, tmp_path):
    (tmp_path / "slurm" / "sbatch").write_text("#!/bin/sh\necho invalid partition >&2\nexit 1\n")
    with pytest.raises(ClusterError, match="invalid partition"):
        on_slurm(workers=2)


def test_the_users_own_dask_client_is_neither_used_nor_replaced(tmp_path):
    distributed = pytest.importorskip("distributed")
    with dask_cluster(tmp_path, 1) as (address, (theirs,)), distributed.Client(address) as client:
        with DaskWorkers(ExecutorSettings(kind="dask", workers=1), "cpu") as workers:
            assert workers.run(os.getpid) != theirs.pid
            assert distributed.get_client() is client
        assert client.submit(os.getpid).result() == theirs.pid


def test_a_scheduler_that_is_not_there_is_named():
    dask = pytest.importorskip("dask")
    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        deaf.bind((LOOPBACK, 0))
        address = f"tcp://{LOOPBACK}:{deaf.getsockname()[1]}"
        with pytest.raises(ClusterError, match=f"Cannot reach {address}"):
            DaskWorkers(ExecutorSettings(address=address), "cpu")


@pytest.fixture
def bucket(monkeypatch):
    pytest.importorskip("s3fs")
    moto = pytest.importorskip("moto.server")
    from s3fs import S3FileSystem

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = moto.ThreadedMotoServer(LOOPBACK, port=0, verbose=False)
    server.start()
    for name, value in {
        "AWS_ENDPOINT_URL": "http://{}:{}".format(*server.get_host_and_port()),
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }.items():
        monkeypatch.setenv(name, value)
    S3FileSystem.clear_instance_cache()
    S3FileSystem().mkdir("speech")
    yield "s3://speech"
    S3FileSystem.clear_instance_cache()
    server.stop()


def test_output_to_s3_resumes_grows_and_prunes(clean, corpus, out, diary, bucket):
    clean(corpus.manifest, f"{bucket}/out")
    diary.take()
    corpus.add(12, late=1)
    del corpus.rows[0]
    corpus.save()
    clean(corpus.manifest, f"{bucket}/out", "prune=true")
    assert diary.take() == [12]
    clean(corpus.manifest, out)
    assert rows_of(f"{bucket}/out") == rows_of(out)
    with pytest.raises(OutputError, match="something else"):
        clean(corpus.manifest, bucket)
