"""The main job as a Prefect flow: plan, clean each shard, close the output, publish."""

import contextlib
import functools
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypeVar

from prefect import Task, flow, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE

from catalogs.audio.storage import is_url, without_secrets
from catalogs.clip import AudioRef, Clip, Seconds
from catalogs.selection.index import update_index
from catalogs.sources.recognise import open_source
from catalogs.sources.source import Source
from catalogs.store import ledger, rewriting, schema
from catalogs.store.folder import OutputFolder
from catalogs.store.lock import check_lease, lease
from catalogs.store.planner import MIN_SECONDS, Changes, Planner
from catalogs.store.profile import PROFILE
from catalogs.store.recipe import Choices
from catalogs.store.run import ATTEMPTS, REPORT, CleaningRun, check_destination
from catalogs.store.run_file import read_run
from catalogs.store.safeguards import Scope
from catalogs.store.shards import Marker
from catalogs.store.statistics import enhanced_by, telling_scores
from configs.cleaning import CleanSettings
from configs.errors import SpeechwashError
from configs.user_code import UserFunction
from enhancer.inference.loading import SHIPPED_MODELS
from flows.cleaning import duplicates, shard, voices
from flows.cleaning.job import Job, ModelFacts, fetch_for_cutting
from flows.cleaning.models import needs_transcripts
from flows.cleaning.plan import offer_clips, offer_pieces, probe_lengths, uncut
from flows.cleaning.sequence import our_columns
from flows.cleaning.versions import outdated_clips, shards_behind, user_columns
from flows.cleaning.voice_model import with_voice_model
from flows.pipelines.clean_summary import Summary
from flows.report.build import write_report
from flows.runtime.executors import open_workers, ready_models
from flows.runtime.parameters import hiding_secrets
from flows.runtime.progress import Bar, progress_bar, tell_terminal
from flows.runtime.spreading import spread
from flows.runtime.workers import Workers, WorkFailed

T = TypeVar("T")

# Resume reads the output folder, not Prefect's results.
_task = functools.partial(task, cache_policy=NO_CACHE, persist_result=False)


class CleaningFailed(SpeechwashError):
    """Some shards could not be cleaned, or no clip could be kept."""


@_task()
def cut_recording(workers: Workers, job: Job, recording: ledger.Entry) -> None:
    workers.run(shard.cut_recording, job, recording.clip, recording.fingerprint)


@_task(task_run_name="shard-{name}")
def clean_shard(workers: Workers, job: Job, name: str, shards_in_all: int) -> Marker:
    return workers.run(shard.clean_shard, job, name, shards_in_all)


@_task()
def revise_shard(workers: Workers, job: Job, marker: Marker, copies: duplicates.Copies) -> Marker:
    return workers.run(shard.revise_shard, job, marker, copies)


@hiding_secrets
@flow(name="clean", persist_result=False)
def clean(source: str | Path, output: str | Path, settings: CleanSettings | None = None) -> Summary:
    """Clean the corpus at `source` into `output`, doing only what is not there yet."""
    started, settings = time.monotonic(), settings or CleanSettings()
    folder = OutputFolder(output)
    functions = tuple(map(UserFunction.find, settings.steps))
    with open_workers(settings) as workers:
        check_destination(folder, str(source))
        corpus = open_source(str(source), settings.source)
        tell_terminal(f"Recognised: {corpus.description}.")
        if settings.publish.repo:
            from catalogs.publishing.publish import check_access

            check_access(settings.publish, asdict(corpus.provenance))
        asked, settings = settings, with_voice_model(settings, read_run(folder))
        model = ready_models(workers, settings, functions)
        # Workers stop before the lease is let go.
        with lease(folder) as held, contextlib.closing(workers):
            run = CleaningRun(
                folder,
                _about(str(source), corpus, model, settings),
                _choices(model, asked),
                our_columns(),
                redo=settings.redo,
                prune=settings.prune,
            )
            if not settings.prune_steps:
                run.check_steps_are_listed(settings.steps)
            job = Job(folder.location, settings, model.digest, run.recipe, held, {})
            job = replace(
                job, functions=functions, first_model=run.first_model, voices=model.voices
            )
            shards, changes = _plan(str(source), corpus, run, job, workers)
            job = replace(job, columns=run.source_columns)
            markers, shards_cleaned, shards_updated = _clean(shards, run, job, workers)
            workers.close()
            check_lease(folder, held)
            cleaned = run.finish(markers, user_columns(job, markers))
            update_index(cleaned)
            shown = without_secrets(folder.location)
            if not folder.exists(REPORT):
                write_report(cleaned)
            summary = Summary(
                shown,
                corpus.description,
                enhanced_by(cleaned.run),
                changes,
                settings.prune,
                shards_cleaned,
                time.monotonic() - started,
                cleaned.run["tally"],
                telling_scores(cleaned.run),
                f"{shown}/{REPORT}",
                shards_updated,
                outdated_clips(job, markers),
                sorted(run.inventory.mended),
                cleaned.run[PROFILE],
            )
            create_markdown_artifact(summary.markdown(), key="speechwash-clean")
            if not summary.kept:
                raise CleaningFailed(
                    f"Every clip was dropped{summary.reasons('dropped')}. "
                    f"{folder}/dropped names each one."
                )
            if settings.publish.repo:
                from flows.pipelines.publish import publish_flow

                summary = replace(
                    summary, published=publish_flow(folder.location, settings.publish)
                )
    return summary


def _about(spec: str, corpus: Source, model: ModelFacts, settings: CleanSettings) -> dict[str, Any]:
    if Path(spec).exists():
        place = str(Path(spec).resolve())
    else:  # Another token, or another revision on the Hub, is the same source.
        is_on_hub = spec.startswith("hf:") or not is_url(spec)
        place = spec.partition("@")[0] if is_on_hub else without_secrets(spec)
    of_one_run: Any = dict.fromkeys(("executor", "publish", "prune", "redo", "device"), True)
    of_one_run |= {"prune_steps": True, "source": {"limit"}}
    shown = settings.model_dump(mode="json", exclude=of_one_run)
    if root := settings.source.audio_root:
        shown["source"]["audio_root"] = without_secrets(root)
    return {
        "source": {
            **asdict(corpus.provenance),
            "description": corpus.description,
            "place": ledger.digest_of([ascii(place)]),  # Tells sources apart, and shows no path.
        },
        "model": {"name": model.name, "digest": model.digest},
        "settings": shown,
    }


def _choices(model: ModelFacts, settings: CleanSettings) -> Choices:
    values, defaults = settings.shaping_the_rows(), CleanSettings().shaping_the_rows()
    given = [name for name in values if values[name] != defaults[name]]
    return Choices(values, given, model.name, model.digest, settings.model in SHIPPED_MODELS)


def _plan(
    spec: str, corpus: Source, run: CleaningRun, job: Job, workers: Workers
) -> tuple[list[ledger.Shard], Changes]:
    folder, settings = OutputFolder(job.output), job.settings

    with Planner(folder, settings.prune, run.inventory) as planner:
        with progress_bar("Listing clips") as bar:
            listing = _counted(corpus.clips(planner.source_of), bar)
            probe = functools.partial(_probe, workers, bar)
            recordings = offer_clips(
                planner, listing, job.recipe, settings.segment, probe, workers.count
            )
        waiting = uncut(folder, recordings, job.recipe)
        fetch_for_cutting(settings, [recording.clip for recording in waiting])
        _each(cut_recording, "Cutting", waiting, lambda entry: (entry,), job, workers)
        for recording in recordings:
            offer_pieces(planner, folder, recording, job.recipe)
        changes = planner.changes()
        run.begin(planner, Scope(spec, settings.source.limit is not None, corpus.would_choose))
        # Where Whisper reads every clip, a small shard leaves its batches half empty.
        least = MIN_SECONDS * (4 if needs_transcripts(settings) else 1)
        return planner.settle(workers.count, least), changes


def _counted(clips: Iterable[Clip], bar: Bar) -> Iterator[Clip]:
    for count, clip in enumerate(clips, 1):
        if not count % 1000:
            bar.update(label=f"Listing clips: {count:,}")
        yield clip


def _probe(workers: Workers, bar: Bar, refs: Sequence[AudioRef]) -> list[Seconds]:
    if workers.are_absent:
        bar.update(label="Waiting for workers")
    try:
        return workers.run(probe_lengths, refs)
    except WorkFailed:  # One of the files may have crashed the worker.
        return workers.run(probe_lengths, refs, True)


def _clean(
    shards: Sequence[ledger.Shard], run: CleaningRun, job: Job, workers: Workers
) -> tuple[list[Marker], int, int]:
    """Every shard's marker, how many shards were cleaned, and how many only brought up to date."""
    markers = run.finished_shards(shards)
    unfinished = {one.name for one in shards if one.name not in markers}
    updated: set[str] = set()
    # The user's steps wait for the names of speakers, which take a first pass over every shard.
    for _ in range(2 if job.functions and job.settings.speakers.needs_voices else 1):
        behind = shards_behind(job, markers.values())
        if pending := [one for one in shards if one.name not in markers or one.name in behind]:
            run.mark_unfinished()
        fresh = _each(
            clean_shard, "Cleaning", pending, lambda one: (one.name, len(shards)), job, workers
        )
        markers |= {marker.shard: marker for marker in fresh}
        in_order = [markers[one.name] for one in shards]
        user_columns(job, in_order)  # It refuses a clash, before rows are written with one.
        markers = {marker.shard: marker for marker in _revise(in_order, job, workers)}
        updated |= behind - unfinished
    return list(markers.values()), len(unfinished), len(updated)


def _revise(markers: list[Marker], job: Job, workers: Workers) -> list[Marker]:
    """What takes the whole corpus to know: its columns, its speakers and its copies."""
    job = replace(job, columns=schema.widen(marker.columns for marker in markers))
    for notice in voices.learn(job, markers):
        print(notice, file=sys.stderr)
    copies = duplicates.find(OutputFolder(job.output), markers)
    due = [
        marker
        for marker in markers
        if voices.are_waiting(marker)
        or not rewriting.conforms(marker, job.columns)
        or not duplicates.are_written(marker, copies[marker.shard])
    ]
    revised = _each(revise_shard, "Finishing", due, lambda m: (m, copies[m.shard]), job, workers)
    by_name = {marker.shard: marker for marker in revised}
    return [by_name.get(marker.shard, marker) for marker in markers]


def _each(
    step: Task[..., Any],
    label: str,
    items: Sequence[T],
    arguments: Callable[[T], tuple[Any, ...]],
    job: Job,
    workers: Workers,
) -> list[Any]:
    """Run a task for every item. One that fails does not stop the others, but fails the run."""
    if not items:
        return []
    results, failures = [], []
    retries = job.settings.executor.retries
    with progress_bar(label, sum(getattr(item, "seconds", 1) for item in items)) as bar:
        done = 0.0

        def show() -> None:
            # One recording can take an hour to cut.
            under_way = shard.seconds_under_way(job.output) if step is cut_recording else 0
            bar.update(
                done + under_way, label="Waiting for workers" if workers.are_absent else label
            )

        for item, result in spread(
            step, items, lambda i: (job, *arguments(i)), workers, retries, show
        ):
            if isinstance(result, WorkFailed):
                failures.append((item, result))
            else:
                results.append(result)
            done += getattr(item, "seconds", 1)
            show()
    if failures:
        raise CleaningFailed(_explain(label, failures, len(items) - len(results), job))
    return results


def _explain(label: str, failures: list[tuple[Any, WorkFailed]], undone: int, job: Job) -> str:
    folder, log = OutputFolder(job.output), f"{ATTEMPTS}/{label.lower()}.log"
    traces = "\n".join(f"{item!r:.300}\n{error}\n{error.trace}" for item, error in failures)
    where = ""
    with contextlib.suppress(OSError):  # The disk may be full.
        folder.write(log, traces.encode(errors="replace"))
        where = f" Details: {folder}/{log}"
    return (
        f"{label} failed, with {undone:,} to go: {failures[0][1]}\n"
        f"The rest is saved, and the same command resumes.{where}"
    )
