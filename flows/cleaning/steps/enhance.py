"""Running the enhancer, and noting which weights it had."""

from collections.abc import Sequence

from catalogs.store.schema import MODEL
from enhancer.inference.base import FunctionFailed, ModelError
from flows.cleaning.models import ENHANCER
from flows.cleaning.step import AudioClip, Models, Step


class Enhance(Step):
    name = "enhance"
    columns = {MODEL: "string"}
    models = (ENHANCER,)

    def run(self, clips: Sequence[AudioClip], models: Models) -> None:
        enhancer = models[ENHANCER]
        try:
            results = enhancer.model.enhance_many([(c.waveform, c.sample_rate) for c in clips])
        except FunctionFailed as error:
            raise ModelError(f"On clip '{clips[error.index].id}', {error}") from error
        for clip, enhanced in zip(clips, results, strict=True):
            clip.waveform = clip.enhanced = enhanced
            clip.columns[MODEL] = enhancer.label
