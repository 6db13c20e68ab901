"""Scheduled cleaning: a Prefect deployment for each corpus, and the runner that serves them."""

import contextlib
import copy
import sys
import tempfile
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import prefect
from prefect import flow, runtime
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.deployments.runner import EntrypointType, RunnerDeployment
from prefect.schedules import Cron, Interval, Schedule

from catalogs.selection import statement
from catalogs.selection.conditions import parse_conditions
from catalogs.selection.errors import SelectionError
from catalogs.sources.redaction import holds_secret
from catalogs.store.folder import OutputFolder
from catalogs.store.run_file import read_run
from configs.cleaning import CleanSettings
from configs.errors import SettingsError, SpeechwashError
from configs.loading import load_settings
from configs.serving import ScheduledCorpus, ServeSettings
from flows.pipelines.clean import clean
from flows.runtime import server


@flow(name="scheduled-clean", persist_result=False)
def scheduled_clean(source: str, output: str, settings: CleanSettings, folder: str = ".") -> None:
    """`clean` from `folder`, which also tells the terminal or the service's log how it went."""
    heading = f"\n{datetime.now():%Y-%m-%d %H:%M:%S} {runtime.deployment.name}"
    try:
        with contextlib.chdir(folder):
            summary = clean.fn(source, output, settings)
    except Exception as error:
        expected = isinstance(error, SpeechwashError | OSError)
        print(
            f"{heading} failed: {error if expected else repr(error)}", file=sys.stderr, flush=True
        )
        raise
    print(f"{heading}\n{summary.text()}", flush=True)


def deployments(
    settings: ServeSettings, flags: Mapping[str, Any] | None = None
) -> list[RunnerDeployment]:
    """Relative paths start at the working folder, now and in every run."""
    made: list[RunnerDeployment] = []
    outputs: dict[str, str] = {}
    for name, corpus in settings.corpora.items():
        output = OutputFolder(corpus.output).location
        if output in outputs:
            raise SettingsError(f"{outputs[output]} and {name} have the same output, {output}.")
        outputs[output] = name
        cleaning = _clean_settings(name, corpus, flags)
        _refuse_secrets(name, corpus.source, corpus.output, cleaning.source.audio_root or "")
        parameters = {
            "source": corpus.source,
            "folder": str(Path.cwd()),
            "output": output,
            "settings": cleaning.model_dump(mode="json"),
        }
        # The output's own lock also keeps out runs that this server does not know of.
        alone = ConcurrencyLimitConfig(
            limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW
        )
        made.append(
            RunnerDeployment.from_flow(
                scheduled_clean,
                name,
                schedule=_schedule(name, corpus),
                parameters=parameters,
                concurrency_limit=alone,
                entrypoint_type=EntrypointType.MODULE_PATH,
            )
        )
    if flags and not any(one.parameters["settings"]["publish"]["repo"] for one in made):
        raise SettingsError("No corpus sets publish.repo, so there are no clips to choose.")
    return made


def preview(settings: ServeSettings, base: Path, flags: Mapping[str, Any] | None = None) -> None:
    """Print each corpus's selection, of the clips that its output has so far."""
    with contextlib.chdir(base):
        for name, corpus in settings.corpora.items():
            chosen = _clean_settings(name, corpus, flags).publish
            heading = f"{name}, to {chosen.repo or 'no repository'}:"
            if not (read_run(OutputFolder(corpus.output)) or {}).get("finished"):
                print(f"{heading} not cleaned yet.")
                continue
            print(f"{heading}\n{statement.preview(corpus.output, chosen)}")


def serve(settings: ServeSettings, base: Path, flags: Mapping[str, Any] | None = None) -> None:
    """Run the schedules until interrupted. Relative paths start at `base`.

    `flags` are settings of `clean` for every corpus, by dotted name.
    """
    with contextlib.chdir(base):
        served = deployments(settings, flags)
    with (
        server.lasting_session(settings.port) as where,
        # Prefect imports a flow from the working folder first, where the user may have a flows/.
        tempfile.TemporaryDirectory(prefix="speechwash-serve-") as empty,
        contextlib.chdir(empty),
    ):
        print(f"Serving {', '.join(settings.corpora)}. {where}\nCtrl-C stops.", flush=True)
        prefect.serve(
            *served,
            limit=settings.at_once,
            query_seconds=settings.poll_seconds,
            print_starting_message=False,
        )


def _clean_settings(
    name: str, corpus: ScheduledCorpus, flags: Mapping[str, Any] | None
) -> CleanSettings:
    # As a flag, None would mean that nothing was said.
    nulls = [f"{key}=null" for key, value in corpus.settings.items() if value is None]
    given = copy.deepcopy(corpus.settings) | dict(flags or {})
    try:
        settings = load_settings(CleanSettings, "clean", corpus.config, nulls, given)
        parse_conditions(settings.publish.where or "")
    except (SettingsError, SelectionError) as error:
        raise SettingsError(f"In corpora.{name}: {error}") from None
    if settings.redo:
        raise SettingsError(
            f"In corpora.{name}: redo would clean everything on every run. "
            "Run `speechwash clean --redo` once instead."
        )
    return settings


def _refuse_secrets(name: str, *places: str) -> None:
    if any(map(holds_secret, places)):
        raise SettingsError(
            f"In corpora.{name}: a URL holds a password or a token, which the Prefect server would "
            "keep and show. Give it through the environment, or fsspec's configuration."
        )


def _schedule(name: str, corpus: ScheduledCorpus) -> Schedule:
    if corpus.every:
        return Interval(corpus.every)
    try:
        return Cron(corpus.cron or "", timezone=corpus.timezone)
    except ValueError:
        raise SettingsError(
            f"In corpora.{name}: '{corpus.cron}' is not a cron line. "
            "'0 3 * * *' is every day at 03:00."
        ) from None
