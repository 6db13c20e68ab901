"""The process that runs a Prefect server on loopback for `flows.runtime.server`."""

import asyncio
import contextlib
import gc
import os
import shutil
import socket
import sqlite3
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

from catalogs.atomic import replacing
from configs.process.child import Parent
from flows.runtime.machine import cache_folder


def main(scratch: str) -> None:
    stop, stopped = threading.Event(), threading.Event()
    temporary = True

    def farewell() -> None:
        stop.set()
        if not temporary:
            stopped.wait(10)
        shutil.rmtree(scratch, ignore_errors=True)

    parent = Parent(farewell)
    temporary, port = parent.receive()
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        parent.send(error)
        stop.wait()
        return
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
    os.environ["PREFECT_SERVER_UI_API_URL"] = url
    database = Path(scratch, "prefect.db") if temporary else None
    if database:
        # A database of its own: runs that share one SQLite file lock each other out.
        os.environ |= {
            "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{database}",
            "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",
            "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
            "PREFECT_SERVER_UI_ENABLED": "false",
        }
    try:
        asyncio.run(_serve(listener, database, lambda: parent.send(url), stop))
    finally:
        stopped.set()


async def _serve(
    listener: socket.socket,
    database: Path | None,
    announce: Callable[[], None],
    stop: threading.Event,
) -> None:
    gc.disable()  # For the imports, which make much and discard little.
    import uvicorn
    from prefect.server.api.server import create_app

    if database:
        await _create_database(database)
    config = uvicorn.Config(create_app(ephemeral=bool(database)), log_level="error", lifespan="on")
    gc.freeze()
    gc.enable()
    server = uvicorn.Server(config)
    # Ctrl-C reaches this process too, but the parent still has a last state to report.
    server.handle_exit = lambda *_: None  # type: ignore[method-assign]
    serving = asyncio.create_task(server.serve([listener]))
    while not (server.started or serving.done()):
        await asyncio.sleep(0.02)
    if server.started:
        announce()
        await asyncio.to_thread(stop.wait)
        server.should_exit = True
    await serving


async def _create_database(path: Path) -> None:
    """Migrating an empty database takes seconds, so the result is kept for the next run."""
    import prefect
    from prefect.server.database import provide_database_interface

    name = f"prefect-{prefect.__version__}.db"
    with contextlib.suppress(OSError):
        shutil.copyfile(cache_folder() / name, path)
        return
    await provide_database_interface().create_db()
    with (
        contextlib.suppress(OSError, sqlite3.Error),
        contextlib.closing(sqlite3.connect(path)) as db,
        replacing(cache_folder() / name) as partial,
    ):
        db.execute("VACUUM INTO ?", [str(partial)])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="speechwash-prefect-") as folder:
        main(folder)
