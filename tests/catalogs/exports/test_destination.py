"""An export loses nothing that was in its folder, whatever goes wrong."""

import errno
import json
import os
import random
import shutil
import signal
import subprocess
import sys

import pytest

from catalogs.exports.errors import ExportError
from catalogs.exports.export import export
from catalogs.exports.log import LOG
from catalogs.store.folder import OutputError
from configs.exporting import ExportSettings
from tests.catalogs.exports.test_exports import files, run
from tests.support.corpora import noise
from tests.support.outputs import cleaned_output

PIPER = ExportSettings(format="piper")
FORMATS = ["nemo", "lhotse", "ljspeech", "piper", "audiofolder"]


def output(folder, numbers=range(6), seed=0):
    shutil.rmtree(folder, ignore_errors=True)
    rows = [
        {"id": f"c{n}", "speaker": "ab"[n % 2], "waveform": noise(0.1, seed + n)} for n in numbers
    ]
    return cleaned_output(folder, rows, rows_per_shard=3)


@pytest.fixture
def out(tmp_path_factory):
    return output(tmp_path_factory.mktemp("cleaned") / "out")


def assert_refused(out, dest, message, format="piper", error=ExportError, **settings):
    before = files(dest)
    with pytest.raises(error, match=message):
        run(out, dest, format, **settings)
    assert files(dest) == before


def test_a_foreign_folder_is_refused_even_with_overwrite(out, tmp_path):
    (tmp_path / "metadata.csv").write_text("mine")
    before = files(tmp_path)
    with pytest.raises(ExportError, match="holds something else"):
        run(out, tmp_path, "piper", overwrite=True)
    with pytest.raises(ExportError, match="inside the output"):
        run(out, out / "data/more", "piper")
    assert files(tmp_path) == before


def test_an_earlier_export_is_replaced_only_where_nothing_is_lost(out, tmp_path):
    run(out, tmp_path, "piper")
    (tmp_path / "wavs/mine.wav").write_text("mine")
    first = files(tmp_path)
    run(out, tmp_path, "piper")
    assert files(tmp_path) == first
    with pytest.raises(ExportError, match="different export"):
        run(out, tmp_path, "nemo")
    (tmp_path / "metadata.csv").write_text("corrected")
    with pytest.raises(ExportError, match="edited"):
        run(out, tmp_path, "piper")
    run(out, tmp_path, "nemo", overwrite=True)
    assert [path.name for path in (tmp_path / "wavs").iterdir()] == ["mine.wav"]
    assert not (tmp_path / "metadata.csv").exists()


def test_an_interrupted_export_has_no_index_and_is_redone(out, tmp_path):
    def interrupt(done, total):
        if done > total / 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        export(out, tmp_path / "cut", ExportSettings(format="piper"), interrupt)
    assert not (tmp_path / "cut/metadata.csv").exists()
    run(out, tmp_path / "cut", "piper")
    run(out, tmp_path / "whole", "piper")
    assert files(tmp_path / "cut") == files(tmp_path / "whole")


@pytest.mark.parametrize("format", FORMATS)
def test_the_same_command_follows_a_corpus_that_grew_or_was_redone(out, tmp_path, format):
    run(out, tmp_path, format)
    run(output(out, range(9), seed=50), tmp_path, format)
    again = files(tmp_path)
    shutil.rmtree(tmp_path)
    run(out, tmp_path, format)
    assert again == files(tmp_path)


def test_another_speakers_export_stays_though_its_index_was_renamed(out, tmp_path):
    run(out, tmp_path, "ljspeech", speakers="a")
    (tmp_path / "metadata.csv").rename(tmp_path / "train.csv")
    assert_refused(out, tmp_path, "different export", "ljspeech", speakers="b")


@pytest.mark.parametrize("format", ["piper", "nemo"])
def test_edited_audio_stays_though_its_size_and_time_are_the_same(out, tmp_path, format):
    run(out, tmp_path, format)
    (clip,) = tmp_path.glob("*/c4.*")
    status = clip.stat()
    clip.write_bytes(clip.read_bytes()[:-4] + b"edit")
    os.utime(clip, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert_refused(out, tmp_path, "c4.* was edited", format)
    run(out, tmp_path, format, overwrite=True)
    assert not clip.read_bytes().endswith(b"edit")


def test_audio_that_is_edited_during_the_export_stays(out, tmp_path):
    def edit(*_):
        (tmp_path / "wavs/c0.wav").write_text("mine")
        os.utime(tmp_path / "wavs/c0.wav", (2**31, 2**31))  # A clock tick may outlast the test.

    run(out, tmp_path, "piper")
    with pytest.raises(ExportError, match=r"c0\.wav was edited"):
        export(out, tmp_path, PIPER, edit)
    assert (tmp_path / "wavs/c0.wav").read_text() == "mine"


def test_another_corpus_at_the_same_path_does_not_remove_clips_unasked(out, tmp_path):
    run(out, tmp_path, "piper")
    assert_refused(output(out, range(4, 8)), tmp_path, r"4 files .* wavs/c0\.wav")
    run(out, tmp_path, "piper", overwrite=True)
    assert sorted(path.stem for path in tmp_path.glob("wavs/*")) == ["c4", "c5", "c6", "c7"]


def test_a_new_clip_does_not_take_the_name_of_the_users_own_file(out, tmp_path):
    run(out, tmp_path, "piper")
    (tmp_path / "wavs/c6.wav").write_text("mine")
    run(output(out, range(7)), tmp_path, "piper", overwrite=True)
    assert (tmp_path / "wavs/c6.wav").read_text() == "mine"
    assert len(list(tmp_path.glob("wavs/*"))) == 8


@pytest.mark.parametrize("log", [b"", b"[]\n7\n", b"\0" * 100])
def test_nothing_goes_because_the_log_is_damaged(out, tmp_path, log):
    run(out, tmp_path, "piper")
    (tmp_path / LOG).write_bytes(log)
    assert_refused(out, tmp_path, "holds something else", overwrite=True)


def test_a_log_removes_nothing_outside_its_folder(out, tmp_path):
    run(out, tmp_path / "to", "piper")
    (tmp_path / "mine").write_text("mine")
    with (tmp_path / "to" / LOG).open("a") as log:
        log.writelines(json.dumps({"file": n}) + "\n" for n in ("../mine", str(tmp_path / "mine")))
    run(out, tmp_path / "to", "piper", overwrite=True)
    assert (tmp_path / "mine").exists()


def test_an_export_of_version_1_is_followed_and_its_edits_are_noticed(out, tmp_path):
    run(out, tmp_path, "ljspeech")
    header, *audio, index = map(json.loads, (tmp_path / LOG).read_text().splitlines())
    names = [entry["file"] for entry in audio] + [".partial-metadata.csv"]
    entries = [header | {"format_version": 1}, *({"file": name} for name in names), index]
    (tmp_path / LOG).write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    original = (clip := tmp_path / "wavs/c1.wav").read_bytes()
    clip.write_text("mine")
    os.utime(clip, (2**31, 2**31))
    assert_refused(out, tmp_path, r"c1\.wav was edited", "ljspeech")
    clip.write_bytes(original)
    os.utime(clip, (2**31, 2**31))  # As after a copy.
    run(output(out, range(7)), tmp_path, "ljspeech")
    assert len(list(tmp_path.glob("wavs/*"))) == 7


def spoil_audio(content):
    at = content.index(b"fLaC") + 200
    return content[:at] + b"\xaa" * 60 + content[at + 60 :]


DAMAGE = {
    "in the audio": spoil_audio,
    "cut short": lambda content: content[:500],
    "emptied": lambda content: b"",
    "a block of zeros": lambda content: content[:4096] + bytes(4096) + content[8192:],
}


@pytest.mark.parametrize("format", ["nemo", "piper"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_shard_is_named_and_the_old_export_stays(out, tmp_path, format, damage):
    run(out, tmp_path, format)
    shard = max(out.glob("data/*/*/*"))
    shard.write_bytes(DAMAGE[damage](shard.read_bytes()))
    assert_refused(out, tmp_path, shard.name, format, OutputError, overwrite=True)


def test_no_flipped_bit_in_a_shard_passes(out, tmp_path):
    run(out, tmp_path, "piper")
    shard, dice = max(out.glob("data/*/*/*")), random.Random(0)
    whole = shard.read_bytes()
    for _ in range(100):
        content = bytearray(whole)
        content[-dice.randrange(1, 6000)] ^= 1 << dice.randrange(8)  # The labels and the footer.
        shard.write_bytes(content)
        assert_refused(out, tmp_path, shard.name, error=OutputError, overwrite=True)


def test_a_full_disk_leaves_the_old_export(out, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    run(out, tmp_path, "piper")
    monkeypatch.setattr("catalogs.exports.export._write", full)
    assert_refused(out, tmp_path, "No space", "nemo", OSError, overwrite=True)


def test_a_killed_export_leaves_the_old_one_and_no_lock(out, tmp_path):
    run(out, tmp_path, "piper")
    before = files(tmp_path)
    script = (
        "import os, sys; from catalogs.exports.export import *;"
        "export(*sys.argv[1:], ExportSettings(format='piper'), lambda *_: os.kill(os.getpid(), 9))"
    )
    died = subprocess.run([sys.executable, "-c", script, out, tmp_path])
    assert died.returncode == -signal.SIGKILL
    assert before.items() < files(tmp_path).items()
    run(out, tmp_path, "piper")
    assert files(tmp_path) == before


@pytest.mark.parametrize("format", ["piper", "audiofolder"])
@pytest.mark.parametrize("moves", [0, 3, 6])
def test_a_swap_that_is_cut_short_has_no_index_and_is_redone(
    out, tmp_path, monkeypatch, format, moves
):
    def move(source, target):
        if next(left, None) is None:
            raise KeyboardInterrupt
        os.replace(source, target)  # noqa: PTH105

    run(out, tmp_path / "cut", format)
    output(out, seed=50)
    left = iter(range(moves))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("shutil.move", move)
        run(out, tmp_path / "cut", format)
    assert not list(tmp_path.rglob("metadata.*"))
    run(out, tmp_path / "cut", format)
    run(out, tmp_path / "whole", format)
    assert files(tmp_path / "cut") == files(tmp_path / "whole")


@pytest.mark.parametrize("second", [{}, {"format": "nemo", "overwrite": True}])
@pytest.mark.parametrize("path", ["to", "link"])
def test_a_second_export_to_the_same_folder_is_refused(out, tmp_path, second, path):
    def meanwhile(*_):
        with pytest.raises(ExportError, match="Another export is writing"):
            export(out, tmp_path / path, ExportSettings(**{"format": "piper"} | second))

    (tmp_path / "link").symlink_to("to")
    export(out, tmp_path / "to", PIPER, meanwhile)
    run(out, tmp_path / "alone", "piper")
    assert files(tmp_path / "to") == files(tmp_path / "alone")
