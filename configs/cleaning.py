"""What `speechwash clean` does to a corpus, and where it runs."""

from typing import Any, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from configs.guard import GuardSettings
from configs.loading import Names, Settings, flatten
from configs.models import ModelChoice
from configs.publishing import PublishSettings
from configs.shaping import (
    FilterSettings,
    OutputSettings,
    SegmentSettings,
    SpeakerSettings,
    sample_name,
)
from configs.sources import SourceSettings


class SlurmSettings(Settings):
    """One Slurm job runs one worker."""

    interface: str | None = None  # The network by which the nodes reach this machine, such as ib0.
    partition: str | None = None
    account: str | None = None
    cores: PositiveInt = 1
    gpu: bool = False
    memory: str = "4GB"
    minutes: float = Field(240, gt=0)  # Wall time. A worker is replaced shortly before it.
    directives: list[str] = []  # More #SBATCH options.
    prologue: list[str] = []  # Shell lines that a job runs first, such as `module load cuda`.


class ExecutorSettings(Settings):
    kind: Literal["processes", "dask", "slurm"] = "processes"
    workers: PositiveInt | None = None  # None: one for each GPU, or else for each core.
    address: str | None = None  # Of a running Dask scheduler. It implies the kind `dask`.
    retries: int = Field(2, ge=0)  # Of a shard that fails.
    slurm: SlurmSettings = SlurmSettings()

    @model_validator(mode="after")
    def _slurm_is_complete(self) -> Self:
        if self.kind == "slurm" and self.address:
            raise ValueError("Give executor.address or executor.kind=slurm, not both")
        if self.kind == "slurm" and not (self.workers and self.slurm.interface):
            raise ValueError(
                "Slurm needs --workers (the number of jobs) and executor.slurm.interface "
                "(the network by which the nodes reach this machine, such as ib0)"
            )
        return self


class CleanSettings(ModelChoice):
    source: SourceSettings = SourceSettings()
    segment: SegmentSettings = SegmentSettings()
    transcribe: bool = False
    speakers: SpeakerSettings = SpeakerSettings()
    guard: GuardSettings = GuardSettings()
    output: OutputSettings = OutputSettings()
    filters: FilterSettings = FilterSettings()
    steps: Names = ()  # The user's own, each as py:MODULE:FUNCTION.
    executor: ExecutorSettings = ExecutorSettings()
    publish: PublishSettings = PublishSettings()
    prune: bool = False  # Remove the clips that are no longer in the source.
    prune_steps: bool = False  # Undo the steps that are no longer in `steps`.
    redo: bool = False  # Clean everything again.

    @model_validator(mode="after")
    def _no_step_is_repeated(self) -> Self:
        if repeated := [name for name in self.steps if self.steps.count(name) > 1]:
            raise ValueError(f"steps lists {repeated[0]} twice")
        return self

    def shaping_the_rows(self) -> dict[str, Any]:
        """The settings that, with the weights, decide what a clip becomes, by dotted name."""
        elsewhere = {"model", "device", "source", "executor", "publish", "prune", "redo"}
        elsewhere |= {"steps", "prune_steps"}  # They run on stored rows, and need no --redo.
        values = flatten(self.model_dump(mode="json", exclude=elsewhere))
        del values["guard.recogniser.batch_size"]
        values["speakers.like"] = sorted(
            set(map(sample_name, self.speakers.like))
        )  # They may move.
        return values
