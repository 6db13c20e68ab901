"""Scoring a corpus on every core. There is nothing to resume, so it starts no Prefect server."""

import heapq
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from itertools import islice

from catalogs.clip import Clip
from catalogs.hash_sampling import hash_fraction
from catalogs.sources.recognise import open_source
from catalogs.sources.source import Source
from configs.errors import SpeechwashError
from configs.scoring import ScoreSettings
from enhancer.metrics.catalogue import choose_metrics
from enhancer.metrics.references import Job, References
from enhancer.metrics.scoring import ClipScores, find_missing, score_clips
from enhancer.metrics.summary import Summary
from flows.runtime.machine import allocate_workers
from flows.runtime.progress import progress_bar
from flows.runtime.workers import LocalWorkers, Workers

LARGEST_BATCH = 16


class NothingScored(SpeechwashError):
    """No metric has a value for any clip."""


def score_corpus(
    source: str,
    reference: str | None = None,
    settings: ScoreSettings | None = None,
    on_clip: Callable[[Summary, ClipScores], None] | None = None,
) -> Summary:
    """`on_clip` gets each clip's scores, in the corpus's order."""
    settings = settings or ScoreSettings()
    metrics = choose_metrics(settings, has_reference=reference is not None)
    corpus = open_source(source, settings.source)
    print(f"Recognised: {corpus.description}.", file=sys.stderr)
    jobs, count = _list_jobs(corpus, reference, settings)
    with LocalWorkers(allocate_workers(settings.workers, settings.device, count)) as workers:
        names = [metric.name for metric in metrics]
        # One worker goes first, so that each model is downloaded once.
        summary = Summary(metrics, settings, workers.run(find_missing, settings, names))
        names = [name for name in names if name not in summary.missing]
        with progress_bar("Scoring", count) as bar:
            for scores in _spread(workers, settings, names, jobs, count) if names else ():
                summary.add(scores)
                if on_clip:
                    on_clip(summary, scores)
                bar.advance()
    if summary.is_empty:
        raise NothingScored(f"Nothing could be scored. {summary.commonest_problem()}")
    return summary


def _list_jobs(
    corpus: Source, reference: str | None, settings: ScoreSettings
) -> tuple[Iterator[Job], int]:
    def light_clips() -> Iterator[Clip]:
        return (replace(clip, columns={}) for clip in corpus.clips())

    clips: Iterable[Clip]
    if settings.sample:  # By id, so that a corpus and its cleaned copy give the same sample.
        chosen = heapq.nsmallest(
            settings.sample, enumerate(light_clips()), lambda c: hash_fraction(c[1].id)
        )
        clips, count = [clip for _, clip in sorted(chosen)], len(chosen)
    else:
        clips, count = light_clips(), sum(1 for _ in corpus.clips())
    if reference is None:
        return map(Job, clips), count
    ids = (clip.id for clip in corpus.clips())
    references = References(open_source(reference, settings.reference).clips(), ids)
    return map(references.pair, clips), count


def _spread(
    workers: Workers, settings: ScoreSettings, names: Sequence[str], jobs: Iterator[Job], count: int
) -> Iterator[ClipScores]:
    size = max(1, min(LARGEST_BATCH, count // (16 * workers.count)))
    flying: deque[Future[list[ClipScores]]] = deque()
    threads = ThreadPoolExecutor(workers.count)
    try:
        while batch := list(islice(jobs, size)):
            flying.append(threads.submit(workers.run, score_clips, settings, names, batch))
            if len(flying) >= 8 * workers.count:
                yield from flying.popleft().result()
        for future in flying:
            yield from future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
