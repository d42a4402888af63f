"""How --command is split and its program found, by the rules of POSIX and of Windows."""

import shlex
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ragstage.pipelines.command import program_and_arguments
from ragstage.redaction import split_command


def test_windows_drops_quotes_and_keeps_backslashes():
    command = r'"C:\Program Files\node.exe" C:\Users\o' + r"""'neil\bot.mjs --name="a b" #1 "" \\host\share"""
    assert split_command(command, windows=True) == [
        r"C:\Program Files\node.exe",
        r"C:\Users\o'neil\bot.mjs",
        "--name=a b",
        "#1",
        "",
        r"\\host\share",
    ]


@given(st.lists(st.text(" a\\'#=é").filter(lambda word: not word.endswith("\\"))))
def test_words_survive_being_joined_as_windows_does(words):
    assert split_command(subprocess.list2cmdline(words), windows=True) == words


@given(st.lists(st.text(" a\\'\"#=é")))
def test_words_survive_being_joined_as_posix_does(words):
    assert split_command(shlex.join(words), windows=False) == words


def test_npx_is_found_as_npx_cmd(workspace, monkeypatch):
    (workspace / "bin").mkdir()
    script = workspace / "bin" / "npx.cmd"
    script.touch(0o755)
    with monkeypatch.context() as windows:
        windows.setenv("PATH", str(script.parent))
        windows.setenv("PATHEXT", ".cmd")
        windows.setattr("sys.platform", "win32")
        windows.setattr("shutil._win_path_needs_curdir", lambda *_: True, raising=False)
        words = program_and_arguments('npx tsx "my bot.ts"')
    assert words == [str(script), "tsx", "my bot.ts"]


def test_a_blank_command_is_refused():
    with pytest.raises(ValueError, match="names no program"):
        program_and_arguments("  ")
