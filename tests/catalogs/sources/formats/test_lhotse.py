"""Lhotse writes the manifests, and its loader says what their audio is."""

import gzip
import random

import lhotse
import numpy as np
import pytest

from catalogs.audio.decode import UnreadableAudio, read_audio
from tests.support.corpora import RATE, facts, jsonl, listed, noise, write_tree


def two_files(folder):
    """A call, with each side in a file of its own."""
    write_tree(folder, {"a.wav": noise(3, channels=2), "b.wav": noise(3, seed=1)})
    held = {"a.wav": [0, 1], "b.wav": [2]}
    sources = [lhotse.AudioSource("file", held[name], str(folder / name)) for name in held]
    return lhotse.Recording("r", sources, RATE, 3 * RATE, 3.0)


def test_lhotse_manifests_give_the_audio_that_lhotse_loads(tmp_path):
    write_tree(tmp_path, {"audio/r.wav": noise(3, channels=2)})
    recordings = lhotse.RecordingSet([lhotse.Recording.from_file(tmp_path / "audio/r.wav")])
    supervisions = lhotse.SupervisionSet(
        [
            lhotse.SupervisionSegment(
                "s0", "r", 0.25, 0.5, 0, "One", "Dutch", "ann", custom={"end": 1}
            ),
            lhotse.SupervisionSegment("s1", "r", 1.2345, 1.1, 1, "Two", "Dutch", "bob"),
        ]
    )
    cuts = lhotse.CutSet.from_manifests(recordings, supervisions)
    trimmed = cuts.trim_to_supervisions(keep_overlapping=False).to_eager()
    for name, manifest in {
        "pair/x_recordings_dev.jsonl.gz": recordings,
        "pair/x_supervisions_dev.jsonl.gz": supervisions,
        "whole/cuts_dev.jsonl.gz": cuts,
        "trimmed/cuts_dev.json": trimmed,
        "windows/cuts_dev.jsonl": cuts.cut_into_windows(1.0, hop=0.5),
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        manifest.to_file(tmp_path / name)
    for place in ("pair", "whole", "trimmed", "windows"):
        clips = listed(tmp_path / place)
        assert facts(clips, "text", "speaker", "language", "split", "columns") == {
            "s0": ("One", "ann", "nl", "dev", {"end": 1}),
            "s1": ("Two", "bob", "nl", "dev", {}),
        }
        for clip, cut in zip(clips, trimmed, strict=True):
            assert np.array_equal(read_audio(clip.audio)[0], cut.load_audio()[0])
    assert len(listed(tmp_path / "pair/x_supervisions_dev.jsonl.gz")) == 2


def said(folder, channel=2):
    cut = two_files(folder).to_cut().with_channels(channel)
    cut.supervisions = [lhotse.SupervisionSegment("s", "r", 0.5, 1.0, channel, "Hi")]
    return cut


def room(folder):
    write_tree(folder, {"room.wav": noise(0.01, seed=2)})
    return lhotse.Recording.from_file(folder / "room.wav")


@pytest.mark.parametrize(
    "alter",
    [
        lambda cut, _: cut.pad(5, direction="left"),
        lambda cut, _: cut.perturb_speed(1.1),
        lambda cut, _: cut.perturb_volume(0.5).pad(4).append(cut.perturb_volume(2)),
        lambda cut, _: cut.mix(cut.truncate(offset=2).drop_supervisions(), 0.7, snr=10),
        lambda cut, folder: cut.reverb_rir(room(folder)),
    ],
    ids=["padded", "faster", "appended", "mixed", "in a room"],
)
def test_lhotse_renders_the_cuts_that_are_no_span_of_a_file(tmp_path, alter):
    cut = alter(said(tmp_path), tmp_path)
    lhotse.CutSet([cut]).to_file(tmp_path / "cuts.jsonl")
    backend = lhotse.get_current_audio_backend()
    for clip, span in zip(listed(tmp_path), cut.supervisions, strict=True):
        own = cut if isinstance(cut, lhotse.cut.MixedCut) else cut.trim_to_supervisions()[0]
        start = round(span.start * RATE) if own is cut else 0
        expected = own.load_audio()[0, start : start + round(span.duration * RATE)]
        assert (clip.id, clip.text, clip.problem) == (span.id, "Hi", None)
        assert np.array_equal(read_audio(clip.audio)[0], expected)
    assert lhotse.get_current_audio_backend() is backend


def test_a_supervision_over_two_files_is_heard_in_both(tmp_path):
    lhotse.CutSet([said(tmp_path, [1, 2])]).to_file(tmp_path / "cuts.jsonl")
    (clip,) = listed(tmp_path)
    mono = read_audio(clip.audio)[0]
    for side in two_files(tmp_path).load_audio([1, 2], 0.5, 1.0):
        assert abs(np.corrcoef(mono, side)[0, 1]) > 0.5


def test_a_cut_that_cannot_be_rendered_has_a_reason_without_a_path(tmp_path):
    cut, response = said(tmp_path), room(tmp_path)
    piped = lhotse.fastcopy(response, sources=[lhotse.AudioSource("command", [0], "cat room.wav")])
    cuts = {
        "command": cut.reverb_rir(piped),
        "outside": cut.truncate(duration=1.0).pad(1.2),
        "long": cut.pad(601),
        "missing": cut.reverb_rir(response),
        "unknown": cut.perturb_volume(2),
    }
    (tmp_path / "room.wav").unlink()
    reasons = []
    for name, one in cuts.items():
        path = tmp_path / f"{name}.jsonl"
        path.write_text(jsonl(one.to_dict()).replace('"Volume"', '"Louder"'))
        (clip,) = listed(path)
        try:
            reasons.append(clip.problem or read_audio(clip.audio))
        except UnreadableAudio as error:
            reasons.append(error.reason)
    assert reasons == [
        "audio is a shell command, which is never run",
        "supervision reaches outside its mixed cut",
        "mixed or altered cut longer than 10 minutes",
        "missing audio file",
        "Lhotse cannot load the cut: Unknown transform type: Louder",
    ]


def test_a_lhotse_command_is_never_run(tmp_path):
    source = {"type": "command", "channels": [0], "source": "cat a.wav"}
    recording = {"id": "r", "sources": [source], "sampling_rate": 16_000, "duration": 1}
    write_tree(tmp_path, {"recordings.jsonl.gz": gzip.compress(jsonl(recording).encode())})
    assert facts(listed(tmp_path), "problem") == {
        "r": "audio is a shell command, which is never run"
    }


@pytest.mark.parametrize("seed", range(5))
def test_any_supervision_of_any_cut_has_the_samples_that_lhotse_loads(tmp_path, seed):
    choose, recording = random.Random(seed), two_files(tmp_path)
    spans = {
        f"s{n}": (choose.randrange(3), choose.randrange(20_000), choose.randrange(1, 20_000))
        for n in range(12)
    }
    supervisions = lhotse.SupervisionSet(
        [lhotse.SupervisionSegment(n, "r", a / RATE, b / RATE, c) for n, (c, a, b) in spans.items()]
    )
    cuts = lhotse.CutSet.from_manifests(lhotse.RecordingSet([recording]), supervisions)
    cuts.cut_into_windows(choose.uniform(0.3, 3)).to_file(tmp_path / "cuts.jsonl")
    clips = [clip for clip in listed(tmp_path) if clip.id.startswith("s")]
    assert sorted(clip.id for clip in clips) == sorted(spans)
    for clip in clips:
        channel, start, length = spans[clip.id]
        loaded = recording.load_audio(channel, start / RATE, length / RATE)[0]
        assert np.array_equal(read_audio(clip.audio)[0], loaded)


@pytest.mark.parametrize("as_cuts", [False, True])
def test_without_supervisions_no_file_of_a_recording_is_lost(tmp_path, as_cuts):
    manifest = lhotse.RecordingSet([two_files(tmp_path)])
    (lhotse.CutSet.from_manifests(manifest) if as_cuts else manifest).to_file(tmp_path / "x.jsonl")
    assert [clip.source for clip in listed(tmp_path)] == ["a.wav", "b.wav"]


def test_supervisions_are_read_with_lhotses_defaults_and_give_their_split(tmp_path):
    lhotse.RecordingSet([two_files(tmp_path)]).to_file(tmp_path / "recordings.jsonl")
    span = {"recording_id": "r", "start": 1, "duration": 1}
    spans = jsonl(span | {"id": "fine"}, span | {"id": "empty", "duration": 0})
    write_tree(tmp_path, {"supervisions_test.jsonl": spans})
    channel = lhotse.load_manifest(tmp_path / "supervisions_test.jsonl")[0].channel
    for source in (tmp_path, tmp_path / "supervisions_test.jsonl"):
        clips = listed(source)
        assert clips[0].audio.channel == channel
        assert facts(clips, "split", "problem") == {
            "fine": ("test", None),
            "empty": ("test", "span has no start or no length"),
        }


def test_a_cuts_own_fields_are_carried_whatever_comes_before_it(tmp_path):
    cut = two_files(tmp_path).to_cut().to_mono()[2]
    cut.custom = {"snr": 12}
    lhotse.CutSet([lhotse.cut.PaddingCut("pad", 1, RATE, 0), cut]).to_file(tmp_path / "c.jsonl")
    padding, clip = listed(tmp_path)
    assert padding.problem and (clip.source, clip.columns) == ("b.wav", {"snr": 12})


def test_a_shar_archive_is_named(tmp_path):
    cut = two_files(tmp_path).to_cut().to_mono()[2]
    (tmp_path / "shar").mkdir()
    lhotse.CutSet([cut]).to_shar(tmp_path / "shar", {"recording": "wav"})
    (clip,) = listed(tmp_path / "shar")
    assert "Shar archive" in clip.problem
