"""Models side by side on a manifest, without the guard, against the first that is named.

python -m tests.benchmarks.quality MANIFEST OLD.safetensors compact:first compact

A model is anything that --model takes, MODEL:first for its first stage alone, or deepfilternet.
Rows may have a `clean_filepath`; --clean enhances that in place of the damaged audio.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import numpy as np

import enhancer
from catalogs.audio.decode import read_audio
from configs.scoring import ScoreSettings
from enhancer.judges.parts import Unscorable
from enhancer.metrics.catalogue import CATALOGUE, Sample
from enhancer.metrics.intervals import paired_interval


def load_system(name):
    if name == "deepfilternet":
        from tests.benchmarks import deepfilternet

        return deepfilternet.enhance
    model = enhancer.load(name.removesuffix(":first"))
    if name.endswith(":first"):
        model.network = model.network.regression
    return model.enhance


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--metrics", default="distill_mos,dnsmos")
    parser.add_argument("--clean", action="store_true")
    options = parser.parse_args()
    settings = ScoreSettings(metrics=options.metrics)
    measures = {name: CATALOGUE[name].load(settings, "cpu") for name in settings.metrics}
    systems = {name: load_system(name) for name in options.models}
    scores = defaultdict(lambda: defaultdict(list))
    for line in options.manifest.read_text().splitlines():
        row, folder = json.loads(line), options.manifest.parent
        source = read_audio(folder / row["clean_filepath" if options.clean else "audio_filepath"])
        # Without a clean reference, the voice is compared with the input's.
        reference = (
            read_audio(folder / row["clean_filepath"]) if "clean_filepath" in row else source
        )
        for name, system in systems.items():
            known = reference, row.get("text"), row.get("language", "en")
            result = Sample(system(*source), source[1], *known)
            for metric, measure in measures.items():
                try:
                    scores[metric][name].append(np.ravel(measure(result))[0])
                except Unscorable:
                    scores[metric][name].append(np.nan)
    for metric, by_system in scores.items():
        table = np.array(list(by_system.values()))
        table = table[:, np.isfinite(table).all(axis=0)]
        for name, values in zip(by_system, table, strict=True):
            change = paired_interval(values, table[0])
            print(f"{metric:12} {values.mean():7.3f} {change:+.3f} ({change.count} clips) {name}")


if __name__ == "__main__":
    main()
