"""A run's folder: its prepared data, and what each stage has left there."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from catalogs.atomic import replacing
from configs.errors import SettingsError
from configs.training import DataSettings, SimulationSettings, TrainSettings
from enhancer.inference.loading import find_weights
from enhancer.inference.vqscore import VqScorer, load_vqscore
from enhancer.metrics.opinion import load_distill_mos
from enhancer.simulation.pool import Pool
from enhancer.simulation.simulator import Simulator
from enhancer.training import curation
from enhancer.training.loop import STATE_FILE, Report
from enhancer.training.preparation import Pools, held_out_mask, prepare
from enhancer.training.recipes import RECIPE_FILE, hold_to, read_recipe
from enhancer.weights.checkpoint import SHIPPED, file_digest

MODEL_FILE = "model.safetensors"


class TrainingRun:
    def __init__(
        self, folder: Path, settings: TrainSettings, report: Report = lambda *_: None
    ) -> None:
        self.folder, self.settings, self.report = folder, settings, report
        self.data_folder = Path(settings.data.folder or folder / "data")
        if not (folder / "held_out.json").exists():  # A run that has begun may go on.
            _refuse_to_write_in_sources(settings.data, folder, self.data_folder)

    def model(self, stage: str) -> Path:
        return self.folder / stage / MODEL_FILE

    def latest_model(self, *stages: str) -> Path:
        """The model of the first of `stages` that has finished."""
        for stage in stages:
            if self.model(stage).exists():
                return self.model(stage)
        raise SettingsError(
            f"{self.folder} has no finished {stages[-1]} stage. "
            "Train that first, or name a model with --init."
        )

    def begun_with(self, stage: str) -> dict[str, Any]:
        """The recipe of a stage that has a checkpoint; else nothing."""
        folder = self.folder / stage
        return read_recipe(folder / RECIPE_FILE) if (folder / STATE_FILE).exists() else {}

    def claim_stage(self, stage: str, recipe: dict[str, Any]) -> Path:
        """The stage's folder. Refused where it was begun with another recipe."""
        folder = self.folder / stage
        hold_to(folder / RECIPE_FILE, recipe, begun=(folder / STATE_FILE).exists())
        return folder

    @cached_property
    def pools(self) -> Pools:
        data = self.settings.data
        pools = prepare(self.data_folder, data, self.report)
        # Or a later stage could be examined on what an earlier one has learned.
        split = data.model_dump(include={"held_out", "held_out_share"})
        hold_to(self.folder / "held_out.json", {"data": split})
        return pools

    @cached_property
    def vqscore_path(self) -> Path:
        if self.settings.curation.model:
            return find_weights(self.settings.curation.model)
        own = self.model("vqscore")
        return own if own.exists() else SHIPPED / "vqscore.safetensors"

    @property
    def scorer(self) -> VqScorer:
        return load_vqscore(self.vqscore_path)

    @property
    def cut(self) -> float:
        return self.scorer.cut if self.settings.curation.cut is None else self.settings.curation.cut

    @cached_property
    def scores(self) -> np.ndarray:
        """VQScore of each recording in the speech pool, computed once for each scorer."""
        return self._once(
            f"vqscore-{file_digest(self.vqscore_path)[:12]}",
            lambda speech: curation.score_pool(speech, self.scorer, self.report),
        )

    @cached_property
    def ratings(self) -> np.ndarray:
        """Distill-MOS of each recording's speaker."""
        return self._once(
            "distill-mos",
            lambda speech: curation.rate_speakers(speech, load_distill_mos("cpu"), self.report),
        )

    def _once(self, name: str, compute: Callable[[Pool], np.ndarray]) -> np.ndarray:
        speech = self.pools.speech
        saved = speech.folder / f"{name}.npy"
        with FileLock(self.data_folder / "lock"):
            if not saved.exists():
                with replacing(saved) as partial:
                    np.save(partial, compute(speech))
        return np.load(saved)

    def training_speech(self, curated: bool = True, cleanest: bool = False) -> Pool:
        speech, share = self.pools.speech, self.settings.curation.opinion_share
        keep = ~held_out_mask(speech, self.settings.data)
        if curated and self.cut > -1:  # A cosine is never lower.
            keep &= self.scores >= self.cut
        if curated and share < 1:
            keep[keep] = curation.best_rated(speech.where(keep), self.ratings[keep], share)
        if not keep.any():
            raise SettingsError(
                f"No speech scores above the cut of {self.cut:.3f}. Lower curation.cut."
            )
        if cleanest:
            return curation.cleanest(speech.where(keep), self.scores[keep], self.settings.curation)
        return speech.where(keep)

    def simulator(self, speech: Pool, settings: SimulationSettings | None = None) -> Simulator:
        noise, rooms = (
            self._part(pool, held_out=False) for pool in (self.pools.noise, self.pools.rooms)
        )
        return Simulator(speech, noise, rooms, settings or self.settings.simulation)

    def held_out_simulator(self, settings: SimulationSettings | None = None) -> Simulator:
        """Never curated, so that it is the same for every recipe."""
        speech, noise, rooms = (
            self._part(pool, held_out=True) for pool in vars(self.pools).values()
        )
        return Simulator(speech, noise, rooms, settings or self.settings.simulation)

    def _part(self, pool: Pool, held_out: bool) -> Pool:
        part = pool.where(held_out_mask(pool, self.settings.data) == held_out)
        return part if len(part) else pool  # A single recording has to serve both.


def _refuse_to_write_in_sources(data: DataSettings, *folders: Path) -> None:
    for source in (*data.speech, *data.noise, *data.rooms):
        for folder in folders:
            if folder.resolve().is_relative_to(Path(source).expanduser().resolve()):
                raise SettingsError(
                    f"Training would write {folder} into its source {source}. "
                    "Name a folder outside it."
                )
