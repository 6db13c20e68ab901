"""What all commands have in common."""

import os
import subprocess
from importlib.metadata import version

import pytest
import typer
from typer.testing import CliRunner

from configs.errors import SettingsError
from flows.cli.app import build_app
from tests.support.cleaning import COMMAND, rows_of
from tests.support.speech import DEMO


def invoke(*arguments):
    return CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False)


def commands(group):
    for command in group.commands.values():
        yield from commands(command) if hasattr(command, "commands") else [command]


def test_every_command_takes_settings_and_explains_each_option():
    found = list(commands(typer.main.get_command(build_app())))
    assert len(found) > 10
    for command in found:
        assert {"--config", "--set"} <= {name for one in command.params for name in one.opts}
        assert not [one.name for one in command.params if not one.help], command.name


def test_it_states_its_version():
    assert invoke("--version").stdout == f"speechwash {version('speechwash')}\n"


@pytest.mark.parametrize(
    "arguments",
    [
        ["enhance", DEMO / "fan.flac", "s3://bucket/fan.flac", "--model", "none"],
        ["score", DEMO / "fan.flac", "--metrics", "vqscore", "--out", "s3://bucket/scores.csv"],
        ["export-model", "s3://bucket/small.safetensors"],
        ["train", "curate", "s3://bucket/run"],
        ["tts", "pair", DEMO, DEMO, "s3://bucket/experiment"],
    ],
)
def test_a_url_is_not_taken_for_a_local_path(tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SettingsError, match="local path"):
        invoke(*arguments)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["export", "out", "dest"], "Choose --format: nemo, lhotse"),
        (["tts", "evaluate", DEMO, "new"], "give --reference"),
    ],
)
def test_a_missing_option_is_named(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SettingsError, match=message):
        invoke(*arguments)


def test_a_name_that_the_terminal_cannot_show_does_not_fail_a_finished_job(tmp_path):
    command = [*COMMAND, "enhance", DEMO / "fan.flac", tmp_path / "声.wav", "--model", "none"]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert subprocess.check_output(command, env=environment).startswith(b"Enhanced 1 file")


def test_a_folder_whose_name_is_not_utf8_is_cleaned(tmp_path):
    source = tmp_path / os.fsdecode(b"caf\xe9")
    source.mkdir()
    (source / "a.flac").write_bytes((DEMO / "fan.flac").read_bytes())
    flags = ["--model", "none", "--guard", "off", "--workers", "1"]
    subprocess.run([*COMMAND, "clean", source, tmp_path / "out", *flags], check=True)
    assert len(rows_of(tmp_path / "out")) == 1
