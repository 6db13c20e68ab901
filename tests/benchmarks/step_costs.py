"""What each step of `clean --guard signal` costs a worker, and what the measurements add.

python -m tests.benchmarks.step_costs SOURCE [KEY=VALUE ...]
"""

import sys
import time

from catalogs.sources.recognise import open_source
from configs.cleaning import CleanSettings
from configs.loading import load_settings
from flows.cleaning.sequence import steps_for
from flows.cleaning.step import AudioClip, Models

MEASUREMENTS = ("measure_source", "measure_stored", "fingerprint")


def main():
    settings = load_settings(CleanSettings, "clean", None, ["guard.mode=signal", *sys.argv[2:]])
    listed, models = list(open_source(sys.argv[1]).clips()), Models(settings)
    spent = {}
    for some in (listed[:1], listed):  # The first pass loads the models.
        clips = [AudioClip.listed(clip, {}) for clip in some]
        for step in steps_for(settings):
            began = time.process_time()
            step.run([clip for clip in clips if not clip.problem], models)
            spent[step.name] = time.process_time() - began
    seconds, added = sum(clip.duration for clip in clips), sum(map(spent.get, MEASUREMENTS))
    for name, cost in spent.items():
        print(f"{name:<16}{1000 * cost / seconds:6.2f} ms a second")
    print(f"On {seconds:.0f} s, measuring adds {added / (sum(spent.values()) - added):.0%}")


if __name__ == "__main__":
    main()
