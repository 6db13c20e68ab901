"""The command, and whom its server answers."""

import json
import re
import shutil
import subprocess
from urllib.parse import urlsplit

import psutil
import pytest

from catalogs.selection.decisions import read_decisions
from catalogs.store.folder import OutputFolder
from configs.reviewing import ReviewSettings
from flows.review.server import serve
from flows.review.session import ReviewError
from tests.released.samples import unpack
from tests.support.cleaning import COMMAND, listening_hosts
from tests.support.outputs import cleaned_output
from tests.support.reviewing import send, serving

REJECT = {"kind": "reject", "place": 1}


def test_it_listens_on_loopback_and_a_decision_outlasts_a_kill(tmp_path):
    command = [*COMMAND, "review", str(cleaned_output(tmp_path))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http\S+", process.stdout.readline())[0]
            assert listening_hosts(psutil.Process(process.pid)) == {"127.0.0.1"}
            assert send(url, "/api/decide", REJECT)[0] == 200
        finally:
            process.kill()
    assert read_decisions(OutputFolder(tmp_path)).clips["clip1"].verdict == "reject"


def test_a_port_that_is_taken_is_named(tmp_path):
    with serving(cleaned_output(tmp_path)) as server:
        port = urlsplit(server.url).port
        with pytest.raises(ReviewError, match=f"Cannot listen on port {port}: "):
            serve(str(tmp_path), ReviewSettings(port=port))


def test_it_refuses_no_token_another_origin_or_host_and_any_other_path(tmp_path):
    with serving(cleaned_output(tmp_path)) as server:
        url, own = server.url, urlsplit(server.url).netloc
        for path, body in [("/", None), ("/api/clips", {}), ("/api/decide", REJECT)]:
            refused = [
                send(url, path, body, token=False),
                send(url, path, body, Authorization="Bearer é"),
                send(url, f"{path}?token=&ticket=", body, token=False),
                send(url, path, body, Origin="https://example.org"),
                send(url, path, body, Origin="http://127.0.0.1"),
                send(url, path, body, Origin="null"),
                send(url, path, body, Host="example.org", Origin="http://example.org"),
            ]
            assert {status for status, _ in refused} == {403}
        shard = next(tmp_path.rglob("data/**/*.parquet")).relative_to(tmp_path)
        for path in ("/run.json", f"/{shard}", "/../run.json", "/api/%2e%2e/run.json"):
            assert send(url, path) == (404, "Not Found")
        for place in (-1, 4, "../run.json"):
            assert send(url, "/api/clip", {"place": place})[0] == 400
        reads_a_file = f"id in (select content from read_text('{tmp_path}/run.json'))"
        assert send(url, "/api/clips", {"where": reads_a_file})[0] == 400
        assert not read_decisions(OutputFolder(tmp_path)).standing

        ticket = f"/?{urlsplit(server.url_for_once).query}"
        assert [send(url, ticket, token=False)[0] for _ in range(2)] == [303, 403]
        assert send(url, "/api/decide", REJECT, Origin=f"http://{own}")[0] == 200


@pytest.mark.parametrize("has_work", [True, False])
def test_an_output_of_the_first_release_plays_without_its_source(tmp_path, has_work):
    out = unpack("0.1.0", tmp_path) / "out"
    if not has_work:
        shutil.rmtree(out / ".work")
    with serving(out) as server:
        assert send(server.url, "/")[0] == 200
        assert json.loads(send(server.url, "/api/clips", {})[1])["total"] >= 6
        clip = json.loads(send(server.url, "/api/clip", {"place": 0})[1])["html"]
        assert clip.count("data:audio/wav") == 1
        status, answer = send(server.url, "/api/decide", {"kind": "take", "place": 0})
        assert status == 400 and ("has moved" if has_work else ".work folder") in answer
        assert send(server.url, "/api/decide", REJECT)[0] == 200


def test_a_corrected_text_is_spoken_anew(tmp_path):
    rows = [{"id": "a", "text": "2 cats.", "text_spoken": "two cats."}]
    with serving(
        cleaned_output(tmp_path, rows, source_columns=[], own_columns=["text_spoken"])
    ) as server:
        answer = send(server.url, "/api/correct", {"place": 0, "text": " 3\ncats."})[1]
    cells = json.loads(answer)["row"]["cells"]
    assert (cells["text"], cells["text_spoken"].lower()) == ("3 cats.", "three cats.")
