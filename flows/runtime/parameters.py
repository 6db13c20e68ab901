"""What a flow tells the Prefect server of its arguments."""

from typing import Any, TypeVar

from prefect import Flow

from catalogs.audio.storage import without_secrets

F = TypeVar("F", bound=Flow[..., Any])


def hiding_secrets(flow: F) -> F:
    """The server keeps each run's parameters for all to see, and a URL may hold a password."""
    serialize = flow.serialize_parameters
    flow.serialize_parameters = lambda parameters: _hidden(serialize(parameters))  # type: ignore[method-assign]
    return flow


def _hidden(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _hidden(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_hidden, value))
    if isinstance(value, str):  # A path need not be UTF-8, but what the server is sent must be.
        return without_secrets(value).encode(errors="backslashreplace").decode()
    return value
