"""Finding the files that crashed a worker, so that its next attempt can leave them out."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from catalogs.audio.isolated import CRASHES, IsolatedDecoder
from catalogs.clip import Clip
from catalogs.store.folder import OutputFolder
from catalogs.store.run import ATTEMPTS


@contextlib.contextmanager
def screened(folder: OutputFolder, work: str, clips: Sequence[Clip]) -> Iterator[Sequence[Clip]]:
    """The clips, with a problem on each that crashes the decoder.

    They are tried only where an attempt at this work has failed. That may also have been a kill or
    the model's doing, so a clip is blamed only if it crashes a process that does nothing else.
    """
    note = f"{ATTEMPTS}/{work}"
    if folder.exists(note):
        with contextlib.closing(IsolatedDecoder()) as decoder:
            clips = [
                replace(clip, problem=CRASHES)
                if not clip.problem and decoder.crashes_on(clip.audio)
                else clip
                for clip in clips
            ]
    else:
        folder.write(note, b"")
    yield clips
    folder.remove(note)
