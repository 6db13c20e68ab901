"""What a Prefect server is told, and what its refusals become."""

import pytest
from prefect import get_client, settings
from prefect.client.schemas.sorting import FlowRunSort
from prefect.events import emit_event

import flows
from catalogs.store.folder import OutputError
from configs.training import TrainSettings
from flows.runtime.server import ServerError, _drain, prefect_session


def test_a_wrong_password_or_path_is_named(prefect):
    url = settings.get_current_settings().api.url
    for mistake, message in [
        ({settings.PREFECT_API_AUTH_STRING: "admin:guess"}, "PREFECT_API_AUTH_STRING"),
        ({settings.PREFECT_API_URL: url.removesuffix("/api")}, "ends in /api"),
    ]:
        with (
            settings.temporary_settings(mistake),
            pytest.raises(ServerError, match=message),
            prefect_session(),
        ):
            pass


def test_a_backlog_of_events_is_sent_without_a_word(prefect, caplog):
    for _ in range(50):
        emit_event("speechwash.tested", {"prefect.resource.id": "backlog"})
    _drain()
    assert "Still processing" not in caplog.text


def test_an_outputs_password_stays_out_of_the_summary(clean, corpus, tmp_path):
    """The summary is printed, and kept by the server."""
    text = clean(corpus.manifest, f"memory://me:hunter2@{tmp_path.name}", "source.limit=1").text()
    assert f"memory://{tmp_path.name}/report.html" in text and "hunter2" not in text


@pytest.mark.parametrize("name", ["train", "ablations"])
def test_a_training_sources_password_does_not_become_a_parameter(name):
    settings = TrainSettings(data={"speech": "memory://me:hunter2@bucket/a.jsonl"})
    stored = getattr(flows, name).serialize_parameters({"settings": settings})
    assert stored["settings"]["data"]["speech"] == ["memory://bucket/a.jsonl"]


def test_credentials_in_a_url_do_not_become_parameters(clean, tmp_path):
    (tmp_path / "taken").write_text("")
    with pytest.raises(OutputError, match="something else"):
        clean("memory://me:hunter2@bucket/a.jsonl", tmp_path)
    with get_client(sync_client=True) as client:
        stored = [
            run.parameters
            for run in client.read_flow_runs(sort=FlowRunSort.START_TIME_DESC, limit=1)
        ]
    assert "memory://bucket/a.jsonl" in [parameters.get("source") for parameters in stored]
    assert "hunter2" not in repr(stored)
