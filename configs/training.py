"""Settings of `speechwash train`. The defaults train the compact models from scratch."""

from typing import Annotated, Any, Literal, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
)

from configs.loading import Settings

RATE_WEIGHTS = {8_000: 4, 16_000: 54, 22_050: 6, 24_000: 6, 32_000: 8, 44_100: 6, 48_000: 16}
RATES = tuple(RATE_WEIGHTS)


def _known_rate(rate: int) -> int:
    if rate not in RATES:
        raise ValueError(f"the rates are {', '.join(map(str, RATES))}")
    return rate


Rate = Annotated[int, AfterValidator(_known_rate)]
Rates = Annotated[list[Rate], Field(min_length=1)]
Degradation = Literal[
    "noise",
    "reverberation",
    "rumble",
    "wind",
    "colour",
    "clipping",
    "band_limit",
    "codec",
    "packet_loss",
]
MetricName = Literal["PESQ", "ESTOI", "SI-SDR", "LSD", "DNSMOS"]
Chance = Annotated[float, Field(ge=0, le=1)]
Range = tuple[float, float]
Texts = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


class DataSettings(Settings):
    speech: Texts = []  # Anything that `clean` reads.
    noise: Texts = []
    rooms: Texts = []  # Measured responses. Those in one subfolder are of one room.
    simulated_rooms: int = Field(400, ge=0)  # They are used beside the measured ones.
    remove_hiss: bool = True
    folder: str | None = None  # Where prepared audio lies, if not in the run's own folder.
    held_out_share: Chance = 0.08  # Of speakers, noises and rooms, chosen by a hash of the name.
    held_out: Texts = []  # Patterns of further speakers and noise files to hold out.


class SimulationSettings(Settings):
    rates: Rates = list(RATES)
    rate_weights: dict[Rate, PositiveFloat] = {}  # Laid over RATE_WEIGHTS.
    target: Literal["shifted", "early", "unshifted"] = "shifted"
    early_ms: NonNegativeFloat = 50
    untouched: Chance = 0.08
    noise: Chance = 0.8
    snr_db: Range = (-3, 22)
    faint_noise: Chance = 0.25  # Share of the noise that is drawn from `faint_snr_db` instead.
    faint_snr_db: Range = (22, 42)
    synthetic_noise: Chance = 0.55  # Share of noise layers that are made, not recorded.
    reverberation: Chance = 0.45
    vary_rooms: bool = True  # Calibrate each response, resize its room, and make it drier.
    rumble: Chance = 0.3
    rumble_snr_db: Range = (-8, 22)
    wind: Chance = 0.03
    wind_snr_db: Range = (-10, 15)
    colour: Chance = 0  # A microphone's colour is hard to tell from a voice's own.
    denoiser: Chance = 0.1
    gain_control: Chance = 0.12
    # Chances of 0, 1, 2 and 3 out of clipping, band limit, codec and packet loss.
    further: tuple[Chance, Chance, Chance, Chance] = (0.55, 0.36, 0.07, 0.02)
    further_shares: tuple[PositiveFloat, PositiveFloat, PositiveFloat, PositiveFloat] = (
        3,
        5,
        10,
        2,
    )
    codec_chains: Chance = 0.2  # Share of coded clips that are coded again.
    speed: Range = (0.85, 1.15)
    # Share that is sped up to a child's pitch, which a model would otherwise hear only in noises.
    high_voices: Chance = 0.12
    equaliser_db: NonNegativeFloat = 3.5
    level_jump: Chance = 0.1
    whisper: Chance = 0.03
    # Share of examples whose target may be narrower than the rate; its loss ends where it does.
    narrow_targets: Chance = 0.5


class CurationSettings(Settings):
    model: str | None = None  # A VQScore checkpoint. Default: this run's own, else the shipped one.
    cut: float | None = None  # Default: the cut that is stored with the model.
    opinion_share: Chance = 1  # Of the hours, kept from the speakers that Distill-MOS rates best.
    cleanest_share: Chance = 0.5  # Of the kept hours at each rate, for the last fine-tune.
    cleanest_sources: Texts = []  # Patterns of sources to use for it instead.


class LossSettings(Settings):
    magnitude: float = 70
    complex: float = 30
    # In full, `complex` turns down by 10 dB whatever has a phase that the model cannot know.
    complex_shrinkage: Chance = 0.25
    snr: float = 0.02
    loudness: float = 1.5
    log_spectrum: float = 0
    mel: float = 0
    semamba: float = 0  # The paper's five terms; needs a network in a published layout.


class GanLossSettings(LossSettings):
    magnitude: float = 40
    complex: float = 20
    loudness: float = 2.5
    mel: float = 2.5


class RealtimeLossSettings(GanLossSettings):
    magnitude: float = 70
    complex: float = 30
    loudness: float = 1.5
    log_spectrum: float = 0.03
    mel: float = 0


class StageSettings(Settings):
    steps: PositiveInt = 18_000
    minutes: PositiveFloat | None = None  # Ends the schedule sooner, where time runs out first.
    batch: PositiveInt = 24  # For each process, at 16 kHz; fewer at higher rates.
    seconds: PositiveFloat = 4
    reuse: PositiveInt = 1  # Steps for each simulated batch, where simulation is the bottleneck.
    optimiser: Literal["muon", "adamw"] = "muon"
    learning_rate: PositiveFloat = 5e-3
    weight_decay: NonNegativeFloat = 0.03
    exits: int = Field(2, ge=1, le=10)  # Of a causal network, sampled at each step.
    init: str | None = None  # A model to start from, in place of the stage before.
    loss: LossSettings = LossSettings()


class VqScoreStage(StageSettings):
    steps: PositiveInt = 3_000
    batch: PositiveInt = 16
    seconds: PositiveFloat = 3
    learning_rate: PositiveFloat = 4e-3


class GanStage(StageSettings):
    steps: PositiveInt = 1_300
    batch: PositiveInt = 16
    learning_rate: PositiveFloat = 1.2e-3
    loss: GanLossSettings = GanLossSettings()
    # "finetune" is the paper's baseline: the regression network itself meets the discriminator.
    mode: Literal["residual", "finetune"] = "residual"
    # A Whisper (Hub id or folder) whose features it reads, or "multi_band", the paper's.
    discriminator: str = "openai/whisper-tiny"
    adversarial: float = 1
    feature_matching: float = 0.3
    # With a Whisper: the gradient of those two losses, against that of the others.
    adversarial_ratio: NonNegativeFloat = 1.2
    discriminator_width: PositiveInt = 32
    discriminator_learning_rate: PositiveFloat = 1.5e-3


class FinetuneStage(GanStage):
    steps: PositiveInt = 180
    learning_rate: PositiveFloat = 4e-4


class RealtimeStage(StageSettings):
    steps: PositiveInt = 7_000
    batch: PositiveInt = 16
    learning_rate: PositiveFloat = 4e-3


class RealtimeExitsStage(StageSettings):
    steps: PositiveInt = 2_000
    batch: PositiveInt = 16
    learning_rate: PositiveFloat = 5e-4
    trunk_share: Chance = 0.1  # Of the learning rate, for the layers before the decoders.


class RealtimeGanStage(GanStage):
    steps: PositiveInt = 500
    batch: PositiveInt = 8
    learning_rate: PositiveFloat = 1e-4
    discriminator: str = "multi_band"
    discriminator_learning_rate: PositiveFloat = 5e-4
    adversarial: float = 0.05
    feature_matching: float = 0.5
    mode: Literal["residual", "finetune"] = "finetune"
    loss: RealtimeLossSettings = RealtimeLossSettings()


class MeterStage(Settings):
    music: Texts = []  # Patterns of the noise files that are music.
    scenes: PositiveInt = 16_000
    rated_scenes: PositiveInt = 4_500  # Further ones, which Distill-MOS scores.
    steps: PositiveInt = 6_000
    minutes: PositiveFloat | None = None  # Ends the fitting sooner, where time runs out first.
    learning_rate: PositiveFloat = 4e-3


class NetworkSettings(Settings):
    """Each is a `kind` of network and the fields of its architecture."""

    regression: dict[str, Any] = {}
    generator: dict[str, Any] = {}
    realtime: dict[str, Any] = {}


class EvaluationSettings(Settings):
    model: str | None = None  # Default: the latest stage of this run.
    clips: PositiveInt = 40  # For each degradation and rate.
    rates: Rates = [16_000, 48_000]
    degradations: list[Degradation] = list(get_args(Degradation))
    metrics: list[MetricName] = list(get_args(MetricName))
    seed: int = Field(0, ge=0)


class MachineSettings(Settings):
    device: str = "auto"
    # On each node. Default: as launched, else one a GPU, or on a CPU up to one a core.
    processes: PositiveInt | None = None
    precision: Literal["auto", "32", "bf16"] = "auto"
    workers: int | None = Field(None, ge=0)  # Simulating for each process. Default: spare cores.
    checkpoint_minutes: PositiveFloat = 5
    validate_every: PositiveInt = 1_000


class TrainSettings(Settings):
    seed: int = Field(0, ge=0)
    data: DataSettings = DataSettings()
    simulation: SimulationSettings = SimulationSettings()
    curation: CurationSettings = CurationSettings()
    networks: NetworkSettings = NetworkSettings()
    vqscore: VqScoreStage = VqScoreStage()
    regression: StageSettings = StageSettings()
    gan: GanStage = GanStage()
    finetune: FinetuneStage = FinetuneStage()
    realtime: RealtimeStage = RealtimeStage()
    realtime_exits: RealtimeExitsStage = RealtimeExitsStage()
    realtime_gan: RealtimeGanStage = RealtimeGanStage()
    meter: MeterStage = MeterStage()
    evaluation: EvaluationSettings = EvaluationSettings()
    machine: MachineSettings = MachineSettings()
