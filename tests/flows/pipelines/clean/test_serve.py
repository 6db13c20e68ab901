"""`speechwash serve`, with the real server that it starts."""

import contextlib
import os
import re
import signal
import subprocess

import httpx
import psutil
import pytest

from configs.errors import SettingsError
from configs.loading import load_settings
from configs.serving import ServeSettings
from flows.pipelines.serve import deployments
from tests.support.cleaning import COMMAND, is_running, listening_hosts, rows_of, wait_for
from tests.support.enhancers import WATCHED

CONFIG = f"""
port: 0
poll_seconds: 1
corpora:
  tones:
    source: corpus/manifest.jsonl
    output: out
    every: 8s
    settings:
      model: {WATCHED}
      guard: {{mode: off, dnsmos_per_hour: 0}}
      executor: {{workers: 1, retries: 0}}
"""


def test_a_schedule_cleans_only_what_is_new_and_fails_visibly(corpus, diary, tmp_path):
    (tmp_path / "serve.yaml").write_text(CONFIG)
    log, home, elsewhere = tmp_path / "log", tmp_path / "prefect", tmp_path / "elsewhere"
    for folder in (tmp_path, elsewhere):
        (folder / "flows").mkdir(parents=True)
        (folder / "flows" / "__init__.py").write_text("raise SystemExit('shadowed')")
    with (
        log.open("w") as output,
        psutil.Popen(
            [*COMMAND, "serve", "../serve.yaml"],
            cwd=elsewhere,
            env=os.environ | {"PREFECT_HOME": str(home)},
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        ) as serving,
    ):

        def printed(pattern):
            assert serving.poll() is None and "Traceback" not in log.read_text(), log.read_text()
            return re.search(pattern, log.read_text())

        try:
            url = wait_for(lambda: printed(r"http://\S+"))[0]
            password = (home / "speechwash-password").read_text()
            api = httpx.Client(
                base_url=f"{url}/api",
                auth=tuple(password.split(":")),
                headers={"Connection": "close"},  # An idle one may be closed as it is used again.
                timeout=300,
            )

            def listed(kind, **filters):
                reply = api.post(f"/{kind}/filter", json=filters)
                # 503 is how the server says that SQLite is busy.
                return [] if reply.status_code == 503 else reply.raise_for_status().json()

            assert httpx.post(f"{url}/api/flow_runs/filter", timeout=300).status_code == 401
            wait_for(lambda: printed("12 new"))
            assert diary.take() == list(range(12))
            corpus.add(12)
            wait_for(lambda: printed("1 new, 12 as before"))
            assert diary.take() == [12]
            assert len(rows_of(tmp_path / "out")) == 13
            artifacts = wait_for(lambda: listed("artifacts"))
            assert any("1 new, 12 as before" in artifact["data"] for artifact in artifacts)

            diary.trap("raise", 13)
            corpus.add(13)
            failed = {"state": {"type": {"any_": ["FAILED"]}}}
            runs = wait_for(lambda: listed("flow_runs", flow_runs=failed))
            assert "the model broke" in runs[0]["state"]["message"]
            assert printed("tones failed: .*the model broke")
            assert listening_hosts(serving) == {"127.0.0.1"}
            assert password not in log.read_text() and "Traceback" not in log.read_text()
            family = serving.children(recursive=True)
            os.killpg(serving.pid, signal.SIGINT)
            wait_for(lambda: not any(map(is_running, [serving, *family])))
        finally:
            if serving.poll() is None:
                os.killpg(serving.pid, signal.SIGKILL)


def served(tmp_path, *overrides):
    (tmp_path / "serve.yaml").write_text(CONFIG)
    settings = load_settings(ServeSettings, "serve", tmp_path / "serve.yaml", overrides)
    with contextlib.chdir(tmp_path):
        return deployments(settings)


def test_each_corpus_is_a_deployment_that_never_overlaps_itself(tmp_path):
    second = "corpora.more={source: fleurs, output: more, cron: 0 3 * * *, timezone: Asia/Tokyo}"
    tones, more = served(tmp_path, second, "corpora.more.config=gpu")
    assert tones.schedules[0].schedule.interval.total_seconds() == 8
    assert (more.schedules[0].schedule.cron, more.concurrency_limit) == ("0 3 * * *", 1)
    assert more.schedules[0].schedule.timezone == "Asia/Tokyo"
    assert (more.parameters["source"], more.parameters["output"]) == ("fleurs", f"{tmp_path}/more")
    assert more.parameters["settings"]["model"] == "reuse"


def test_a_plain_query_and_a_null_setting_are_kept(tmp_path):
    url = "https://host/a.parquet?download=true"
    more = f"corpora.more={{source: '{url}', output: b, every: 1h, settings: {{segment.above: ~}}}}"
    parameters = served(tmp_path, more)[1].parameters
    assert (parameters["source"], parameters["settings"]["segment"]["above"]) == (url, None)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("corpora.tones.cron=0 3 * * *", "either `cron` or `every`"),
        ("corpora.tones.every=6", "a unit"),
        ("corpora.tones.timezone=Mars", "no such time zone"),
        ("corpora.tones.settings.modle=none", "In corpora.tones: .* Did you mean 'model'"),
        ("corpora.tones.settings.redo=true", "on every run"),
        ("corpora.b={source: x, output: ./out, every: 1h}", "same output"),
        ("corpora.tones.source=https://host/a.parquet?token=s3cret", r"tones: (?!.*s3cret).*token"),
        ("corpora.tones.output=memory://me:s3cret@host/out", "password or a token"),
        ("corpora.tones.settings.source.audio_root=s3://me:s3cret@b", "password or a token"),
        ("corpora.b={source: x, output: b, cron: daily at 3}", "not a cron line"),
    ],
)
def test_a_mistake_is_named_before_anything_starts(tmp_path, override, message):
    with pytest.raises(SettingsError, match=message):
        served(tmp_path, override)
