"""Each degradation on a run's held-out speakers, with DeepFilterNet3 beside the model.

python -m tests.benchmarks.held_out RUN [KEY=VALUE ...]
RUN is a training run's folder; `speechwash train curate` makes one without training anything.
"""

import sys
from pathlib import Path

from configs.loading import load_settings
from configs.training import TrainSettings
from enhancer.training.reports import evaluate
from enhancer.training.run import TrainingRun
from tests.benchmarks import deepfilternet

DEFAULTS = ["evaluation.model=compact", "evaluation.clips=19", "evaluation.metrics=[PESQ,LSD]"]


def main():
    settings = load_settings(TrainSettings, "train", "compact", DEFAULTS + sys.argv[2:])
    print(
        evaluate(
            TrainingRun(Path(sys.argv[1]), settings), {"DeepFilterNet3": deepfilternet.enhance}
        )
    )


if __name__ == "__main__":
    main()
