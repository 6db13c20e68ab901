"""The guard's labelled benchmark: simulated recordings, whose dry speech says what was harmed.

python -m tests.benchmarks.guard fit FOLDER --pools RUN/data          refits the shipped judge
python -m tests.benchmarks.guard validation FOLDER --pools RUN/data   for choosing limits
python -m tests.benchmarks.guard final FOLDER --pools RUN/data --noise SOURCE   for figures only

RUN is a training run with the `found` preset; `speechwash train curate` makes one without training.
The parts share no speaker, room or noise. FOLDER keeps the cases: use a new one for other weights.
"""

import argparse
from pathlib import Path

from configs.guard import GuardSettings
from flows.cleaning.guard.judge import SHIPPED_JUDGE, save_judge
from tests.benchmarks.guard.cases import PARTS, make_cases
from tests.benchmarks.guard.examples import examples
from tests.benchmarks.guard.fitting import fit, tensors_of
from tests.benchmarks.guard.scoring import score

CASES = {"fit": 2400, "validation": 350, "final": 400}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pools", type=Path, required=True)
    parser.add_argument("--noise", help="For the final part: noise that no model was trained on.")
    parser.add_argument("--model", default="compact", help="The enhancer to judge, except in fit.")
    options = parser.parse_args()
    part, folder = options.part, options.folder
    if part == "final" and not options.noise:
        parser.error("the final part needs --noise")
    make_cases(folder, part, CASES[part], options.pools, options.noise, options.model)
    if part == "fit":
        save_judge(fit(tensors_of(folder, part)), SHIPPED_JUDGE)
    else:
        settings = GuardSettings(mode="signal", dnsmos_per_hour=0)
        print(score(examples(folder, part, harms_a_take=2), settings))


if __name__ == "__main__":
    main()
