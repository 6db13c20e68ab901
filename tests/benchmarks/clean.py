"""Speed, memory and resilience of `speechwash clean`, start-up included.

python -m tests.benchmarks.clean MEASURE [FOLDER] [--minutes N] [--guard MODE]

A corpus is the 16 kHz clips of ../shared/data/speech with noise added. FOLDER keeps it for reuse.
"""

import argparse
import contextlib
import itertools
import json
import os
import random
import resource
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import soundfile

from catalogs.audio.decode import AUDIO_SUFFIXES, probe, read_audio
from catalogs.audio.resample import resample
from catalogs.store.reader import open_output
from tests.support.cleaning import COMMAND, Corpus, Diary, audio_of, dask_cluster, rows_of
from tests.support.enhancers import WATCHED
from tests.support.shared_data import SHARED

RATE = 16_000
DATA = SHARED / "data"


def read_manifest(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def noisy_corpus(folder, minutes):
    manifest = folder / f"noisy-{minutes:g}" / "manifest.jsonl"
    if manifest.exists():
        return manifest
    manifest.parent.mkdir(parents=True, exist_ok=True)
    chance = random.Random(0)
    speech = read_manifest(DATA / "speech" / "manifest.jsonl")
    noises = sorted(path for path in (DATA / "noise").rglob("*") if path.suffix in AUDIO_SUFFIXES)
    speech = [row for row in speech if probe(DATA / "speech" / row["audio_filepath"]).rate == RATE]
    chance.shuffle(speech)
    lines, seconds = [], 0.0
    for index, row in enumerate(itertools.cycle(speech)):
        if seconds >= minutes * 60:
            break
        voice, _ = read_audio(DATA / "speech" / row["audio_filepath"])
        noise = resample(*read_audio(chance.choice(noises)), RATE)
        noise = np.resize(noise, len(voice))
        mix = voice + noise * voice.std() / (noise.std() + 1e-9) * 10 ** (
            -chance.uniform(5, 20) / 20
        )
        soundfile.write(manifest.parent / f"{index}.flac", mix / max(1, np.abs(mix).max()), RATE)
        labels = {name: row[name] for name in ("text", "speaker", "language") if name in row}
        lines.append(json.dumps({"audio_filepath": f"{index}.flac", **labels}) + "\n")
        seconds += len(voice) / RATE
    manifest.write_text("".join(lines))
    return manifest


def timed_clean(source, out, *options):
    """Wall seconds, and the peak in MB of the memory of all its processes together."""
    shutil.rmtree(out, ignore_errors=True)
    started, peak = time.monotonic(), 0
    with subprocess.Popen(
        [*COMMAND, "clean", source, out, *options], stdout=subprocess.DEVNULL
    ) as run:
        process = psutil.Process(run.pid)
        while run.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess, subprocess.TimeoutExpired):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
                run.wait(0.25)
    assert run.returncode == 0
    return time.monotonic() - started, peak / 1e6


def report(label, out, seconds, peak):
    run = open_output(out).run
    audio = sum(line["seconds"] for line in run["tally"])
    print(
        f"{label}: {audio / 60:.1f} min in {seconds:.1f} s, {audio / seconds:.1f}x real time, "
        f"peak {peak:.0f} MB; {run['timings']['work_seconds']:.1f} worker-seconds; {run['counts']}"
    )


def wild(folder, options):
    import datasets

    manifest, out = DATA / "wild" / "manifest.jsonl", folder / "out"
    report("wild", out, *timed_clean(manifest, out, "--guard", options.guard))
    loaded = datasets.load_dataset(str(out), cache_dir=str(folder / "cache"))
    loaded = loaded.cast_column("audio", datasets.Audio(decode=False))
    rows = [row for split in loaded.values() for row in split]
    pairs = [(audio_of(row), read_audio(manifest.parent / row["source"])) for row in rows]
    same = sum((len(a[0]), a[1]) == (len(b[0]), b[1]) for a, b in pairs)
    print(f"load_dataset: {len(rows)} rows, {same} with the input's rate and length")


def start_up(folder, options):
    out = folder / "out"
    arguments = noisy_corpus(folder, 3), out, "--guard", options.guard, "--limit", "10"
    report("ten clips", out, *timed_clean(*arguments))


def speed(folder, options):
    """The corpus, and a tenth of it."""
    out, results = folder / "out", []
    for minutes in (options.minutes / 10, options.minutes):
        results.append(timed_clean(noisy_corpus(folder, minutes), out, "--guard", options.guard))
        report(f"--guard {options.guard}", out, *results[-1])
    print(
        "ten times the corpus: {:.1f}x the time, {:.2f}x the memory".format(
            *np.divide(*results[::-1])
        )
    )


def workers(folder, options):
    """One worker against two, each held to a core, under a real Dask scheduler."""
    manifest, out, seconds, rows = noisy_corpus(folder, options.minutes), folder / "out", [], []
    for count in (1, 2):
        with tempfile.TemporaryDirectory() as spot, dask_cluster(Path(spot), count) as cluster:
            for process, core in zip(cluster[1], sorted(os.sched_getaffinity(0)), strict=False):
                for thread in psutil.Process(process.pid).threads():
                    os.sched_setaffinity(thread.id, {core})
            where = f"executor.address={cluster[0]}"
            result = timed_clean(manifest, out, "--guard", options.guard, "--set", where)
        report(f"{count} on Dask", out, *result)
        seconds.append((result[0], open_output(out).run["timings"]["seconds"]))
        rows.append(rows_of(out))
    whole, cleaning = np.divide(*seconds)
    print(f"two are {whole:.2f}x as fast, or {cleaning:.2f}x from the plan to the last shard")
    print("same rows:", rows[0] == rows[1])


def kills(folder, options):
    """SIGKILL at ten random moments of one run. The model logs what it is given."""
    from catalogs.store import ledger

    shutil.rmtree(folder := folder / "kills", ignore_errors=True)
    corpus, diary, chance = (
        Corpus(folder / "corpus", 900),
        Diary(folder / "diary"),
        random.Random(0),
    )
    os.environ |= {"ENHANCER_DIARY": str(diary.folder), "ENHANCER_SECONDS": "0.05"}
    flags = ["--model", WATCHED, "--guard", "off", "--workers", "2"]
    whole, _ = timed_clean(corpus.manifest, folder / "unbroken", *flags)
    work = open_output(folder / "unbroken").run["timings"]["work_seconds"] / 2
    diary.take()
    command, attempts = [*COMMAND, "clean", corpus.manifest, folder / "out", *flags], []
    for _ in range(10):
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as run:
            time.sleep(moment := chance.uniform((whole - work) / 2, whole - work + work / 4))
            was_running = run.poll() is None
            run.kill()
        time.sleep(0.2)
        attempts.append((moment, was_running, set(diary.take())))
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    output = open_output(folder / "out")
    homes = {
        int(entry.clip.id[1:]): shard
        for shard in ledger.shard_names(output.folder)
        for entry in ledger.read_entries(output.folder, ledger.shard_path(shard))
    }
    later = set(diary.take())
    lines = []
    for moment, was_running, clips in reversed(attempts):
        lost = {homes[clip] for clip in clips & later}
        lines.append(
            f"killed at {moment:.1f} s (running: {was_running}): {len(clips)} clips enhanced, "
            f"{len(lost)} shards redone"
        )
        later |= clips
    print(*reversed(lines), sep="\n")
    print("same rows as an unbroken run:", rows_of(folder / "out") == rows_of(folder / "unbroken"))


def plan(folder, options):
    """A manifest of a million clips, which point at a thousand real files in turn."""
    from catalogs.sources.recognise import open_source
    from catalogs.store.folder import OutputFolder
    from catalogs.store.planner import Planner
    from configs.shaping import SegmentSettings
    from flows.cleaning.plan import offer_clips, probe_lengths

    shutil.rmtree(folder := folder / "plan", ignore_errors=True)
    (folder / "audio").mkdir(parents=True)
    for index in range(1000):
        soundfile.write(folder / "audio" / f"{index}.wav", np.zeros(6 * 8000), 8000, "PCM_U8")
    with (folder / "manifest.jsonl").open("w") as manifest:
        for index in range(1_000_000):
            row = {"id": f"clip{index}", "audio_filepath": f"audio/{index % 1000}.wav"}
            row |= {"text": f"Sentence {index} has as many words as most.", "speaker": index % 99}
            manifest.write(
                json.dumps(row | ({} if options.no_durations else {"duration": 6})) + "\n"
            )
    for label in ("planned", "planned again"):
        started = time.monotonic()
        with Planner(OutputFolder(folder / "out"), prune=False) as planner:
            clips = open_source(str(folder / "manifest.jsonl")).clips(planner.source_of)
            offer_clips(planner, clips, "recipe", SegmentSettings(), probe_lengths)
            shards = planner.settle(workers=16)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
        print(
            f"{sum(shard.clips for shard in shards):,} clips {label} in {len(shards):,} shards: "
            f"{time.monotonic() - started:.1f} s, peak {peak:.0f} MB"
        )
    shutil.rmtree(folder)


def coordinator(folder, options):
    """What a shard costs the coordinator and its Prefect server when the workers take no time."""
    from prefect import flow

    from catalogs.store.shards import Marker
    from configs.cleaning import CleanSettings
    from flows.cleaning.job import Job
    from flows.pipelines.clean import clean_shard
    from flows.runtime.server import prefect_session
    from flows.runtime.spreading import spread
    from flows.runtime.workers import Workers

    class Instant(Workers):
        count = 100

        def run(self, function, *arguments):
            return Marker("000000", "")

    job, shards = Job("", CleanSettings(), "", "", "", {}), 1000

    @flow
    def hand_out():
        return sum(
            1 for _ in spread(clean_shard, range(shards), lambda n: (job, n, 1), Instant(), 2)
        )

    with prefect_session():
        family = [psutil.Process(), *psutil.Process().children()]
        before = [sum(process.cpu_times()[:2]) for process in family]
        started = time.monotonic()
        assert hand_out() == shards
        seconds = time.monotonic() - started
        while family[1].cpu_percent(2) > 10:  # The server takes in events after the fact.
            pass
        ours, server = (sum(p.cpu_times()[:2]) - b for p, b in zip(family, before, strict=True))
    print(
        f"{shards / seconds:.0f} shards a second; CPU a shard: coordinator "
        f"{ours / shards * 1000:.1f} ms, server {server / shards * 1000:.1f} ms"
    )


if __name__ == "__main__":
    measures = {f.__name__: f for f in (wild, start_up, speed, workers, kills, plan, coordinator)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--guard", default="full")
    parser.add_argument("--no-durations", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measures[given.measure](given.folder or Path(scratch), given)
