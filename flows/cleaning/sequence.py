"""The steps of cleaning, in their order."""

from collections.abc import Sequence

from catalogs.store import schema
from configs.cleaning import CleanSettings
from configs.user_code import UserFunction
from flows.cleaning.step import Step
from flows.cleaning.steps.bandwidth import Bandwidth
from flows.cleaning.steps.decode import Decode
from flows.cleaning.steps.embed_voice import EmbedVoice
from flows.cleaning.steps.encode import Encode
from flows.cleaning.steps.enhance import Enhance
from flows.cleaning.steps.filter import Filter
from flows.cleaning.steps.fingerprint import Fingerprint
from flows.cleaning.steps.finish import Finish
from flows.cleaning.steps.guard import Guard
from flows.cleaning.steps.hear import Hear
from flows.cleaning.steps.measure_source import MeasureSource
from flows.cleaning.steps.measure_stored import MeasureStored
from flows.cleaning.steps.note_reading import NoteReading
from flows.cleaning.steps.rescore import Rescore
from flows.cleaning.steps.user import UserStep
from flows.cleaning.steps.verbalise import Verbalise

STEPS: list[type[Step]] = [
    Decode,
    Hear,
    Enhance,
    Guard,
    NoteReading,
    Finish,
    Rescore,
    Bandwidth,
    MeasureSource,
    Fingerprint,
    Filter,
    Verbalise,
    EmbedVoice,
    Encode,
    MeasureStored,
]


def steps_for(settings: CleanSettings, functions: Sequence[UserFunction] = ()) -> list[Step]:
    """The user's come last, so that they see the same clips when they are added later."""
    ours = (kind(settings) for kind in STEPS)
    taken = {*our_columns(), *schema.FIXED.names, schema.TEXT_ORIGIN}
    return [
        *(step for step in ours if step.is_wanted),
        *(UserStep(settings, function, taken) for function in functions),
    ]


def our_columns() -> set[str]:
    """The names that a source's columns give way to."""
    return {name for kind in STEPS for name in kind.columns}
