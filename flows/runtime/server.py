"""A Prefect server for as long as a command runs."""

import contextlib
import logging
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from catalogs.audio.storage import without_secrets
from configs.errors import SpeechwashError
from configs.process.child import Child, ChildDied


class ServerError(SpeechwashError):
    """The Prefect server cannot be started or reached."""


@contextlib.contextmanager
def prefect_session() -> Iterator[None]:
    """Run flows inside this. It uses the configured server, or else a temporary one.

    Prefect logs to the server as usual, and not to the terminal.
    """
    with contextlib.ExitStack() as stack:
        if url := _configured_server():
            _check_reachable(url)
        else:
            stack.enter_context(_local_server(True, 0, _new_password()))
        stack.enter_context(_quiet())
        yield


@contextlib.contextmanager
def lasting_session(port: int) -> Iterator[str]:
    """`prefect_session` for schedules: a local server has a UI, and keeps its history.

    Yields a sentence that tells the user where the server is.
    """
    from prefect.settings import get_current_settings

    with contextlib.ExitStack() as stack:
        if url := _configured_server():
            _check_reachable(url)
            where = f"The Prefect server is {url}."
        else:
            password = get_current_settings().home / "speechwash-password"
            url = stack.enter_context(_local_server(False, port, _stored_password(password)))
            where = f"Prefect's UI: {url.removesuffix('/api')} (the password is in {password})."
        stack.enter_context(_quiet())
        # Each scheduled run is a process of its own, which reads this as it starts.
        stack.enter_context(_variable("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL"))
        yield where


def _configured_server() -> str | None:
    from prefect.settings import get_current_settings

    return get_current_settings().api.url


def _new_password() -> str:
    return f"admin:{secrets.token_hex(16)}"


def _stored_password(path: Path) -> str:
    if not path.exists() or not path.read_text().strip():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)
        path.write_text(_new_password())
    return path.read_text().strip()


@contextlib.contextmanager
def _local_server(temporary: bool, port: int, password: str) -> Iterator[str]:
    """Start a server on loopback, and point Prefect at it.

    It asks for a password, since any user of the machine could otherwise have it run code.
    """
    from prefect import settings

    variables = {"PREFECT_SERVER_API_AUTH_STRING": password}
    with contextlib.closing(Child("flows.runtime.local_server", variables)) as child:
        child.send((temporary, port))
        from prefect import flow  # noqa: F401  Loads while the server starts.

        try:
            url = child.receive()
        except ChildDied as death:
            cause = death.last_words.strip().rpartition("\n")[2]
            raise ServerError(f"The local Prefect server {death}: {cause}") from None
        if isinstance(url, OSError):
            raise ServerError(
                f"Cannot listen on port {port}: {url.strerror}. Choose another with --set port=N."
            )
        client: dict[Any, Any] = {
            settings.PREFECT_API_URL: url,
            settings.PREFECT_API_AUTH_STRING: password,
        }
        with settings.temporary_settings(client), _bypassing_proxies():
            try:
                yield url
            finally:
                _drain()


def _check_reachable(url: str) -> None:
    """With a real request: Prefect's health check passes without a password."""
    from prefect.client.orchestration import get_client
    from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings

    try:
        with (
            temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 1}),
            get_client(sync_client=True) as client,
        ):
            client.read_flows(limit=1)
    except Exception as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403):
            fault = "refuses us. Set PREFECT_API_AUTH_STRING or PREFECT_API_KEY"
        elif status in (404, 405):
            fault = f"answers {status}. Give an address that ends in /api"
        else:
            fault = f"does not answer ({status or error}). Start it"
        raise ServerError(
            f"The Prefect server at {without_secrets(url)} {fault}, "
            "or unset PREFECT_API_URL to run without one."
        ) from error


def _drain() -> None:
    """Send what is queued now. At exit it would find no server, and say so at length."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    APILogWorker.drain_all(timeout=10)
    EventsWorker.drain_all(timeout=10)


def _bypassing_proxies() -> contextlib.AbstractContextManager[None]:
    """A cluster's http_proxy cannot reach this machine's loopback."""
    hosts = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or "localhost"
    return _variable("no_proxy", hosts if hosts == "*" else f"{hosts},127.0.0.1")


@contextlib.contextmanager
def _variable(name: str, value: str) -> Iterator[None]:
    before = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        del os.environ[name]
        if before is not None:
            os.environ[name] = before


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    from prefect.logging.configuration import setup_logging

    def is_not_prefects(record: logging.LogRecord) -> bool:
        return not record.name.startswith("prefect")

    setup_logging()
    # These are not under `prefect`, and warn of a backlog as they send their last, even at exit.
    for name in ("EventsWorker", "APILogWorker"):
        logging.getLogger(name).setLevel(logging.ERROR)
    consoles = [handler for handler in logging.getLogger().handlers if handler.name == "console"]
    for handler in consoles:
        handler.addFilter(is_not_prefects)
    try:
        yield
    finally:
        for handler in consoles:
            handler.removeFilter(is_not_prefects)
