"""A write that is stopped at any file operation leaves all the old files or all the new ones."""

import os
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

from graphlens.errors import GraphLensError
from graphlens.files import atomic, scratch
from graphlens.files.atomic import write_files
from lab import until

pytestmark = [
    pytest.mark.skipif(sys.platform == "win32", reason="forks, and needs links"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]

NAMES = ["m.so", "m.params", "m.json"]
NEW = {name: f"new {name}" for name in NAMES}
OLD = {name: f"old {name}" for name in NAMES}
FOLDERS = {
    "empty": ({}, NEW),
    "all replaced": (OLD, NEW),
    "a file added": ({"m.json": "old"}, NEW),
    "same weights": (NEW | {"m.json": "old"}, NEW),
    "one file": ({"m.json": "old"}, {"m.json": "new"}),
}
OPERATIONS = {"open", "os.chmod", "os.link", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.symlink"}


def write(folder, texts):
    write_files({folder / name: [text.encode()] for name, text in texts.items()}, overwrite=True)


def visible(folder):
    return {name: (folder / name).read_text() for name in NAMES if (folder / name).exists()}


def is_tidy(folder):
    return all(path.name in NAMES and not path.is_symlink() for path in folder.iterdir())


def interrupt():
    raise KeyboardInterrupt


def fail():
    raise OSError(5, "Input/output error")


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def stopped_writes(root, old, new, stop, *, missing=()):
    """Yield a folder for each file operation of a write, after `stop` was called just before that operation."""
    for step in count():
        (folder := root / str(step)).mkdir()
        for name, text in old.items():
            (folder / name).write_text(text)
        if not (child := os.fork()):  # An audit hook cannot be removed again.
            write_and_exit(folder, new, stop, step, missing)
        if os.waitpid(child, 0)[1] == 0:
            assert step > 2 and visible(folder) == new and is_tidy(folder)
            return
        yield folder


def write_and_exit(folder, new, stop, step, missing):
    """Exits with 0 if the write has no more than `step` operations."""
    operations = count()

    def hook(event, _):
        if event in missing:
            raise PermissionError(1, "Operation not permitted")
        if event in OPERATIONS and next(operations) == step:
            stop()

    try:
        scratch._tell_cleaner = lambda *_, **__: None  # As when the whole machine stops.
        sys.addaudithook(hook)
        write(folder, new)
    finally:
        os._exit(next(operations) > step)


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)


@pytest.mark.parametrize(
    ("stop", "missing"), [(interrupt, ()), (fail, ()), (interrupt, ("os.link",)), (fail, ("os.link", "os.symlink"))]
)
def test_an_interrupt_or_an_error_leaves_one_version(tmp_path, stop, missing):
    for folder in stopped_writes(tmp_path, OLD, NEW, stop, missing=missing):
        assert visible(folder) in (OLD, NEW)
        assert is_tidy(folder)


@pytest.mark.parametrize("case", FOLDERS)
def test_a_kill_leaves_one_version_and_the_next_write_tidies_up(tmp_path, case):
    old, new = FOLDERS[case]
    for folder in stopped_writes(tmp_path, old, new, kill):
        assert (before := visible(folder)) in (old, new)
        write(folder, {"m.json": "newer"})
        assert visible(folder) == before | {"m.json": "newer"} and is_tidy(folder)


def test_without_links_a_kill_never_mixes_versions(tmp_path):
    for folder in stopped_writes(tmp_path, OLD, NEW, kill, missing=("os.link", "os.symlink")):
        assert any(visible(folder).items() <= version.items() for version in (OLD, NEW))
        with atomic._temporary_beside(folder / "m.json"):
            assert visible(folder) in (OLD, NEW) and is_tidy(folder)


@pytest.mark.parametrize("names", [NAMES, NAMES[-1:]])
def test_the_drafts_of_a_killed_process_go_by_themselves(tmp_path, names):
    code = f"""
import os, pathlib
from graphlens.files.atomic import write_files
files = {{pathlib.Path({str(tmp_path)!r}, name): [b"new"] for name in {names}}}
write_files(files, overwrite=True, verify=lambda _: os.kill(os.getpid(), 9))
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2]).returncode == -9
    until(lambda: not list(tmp_path.iterdir()), 30)


def test_the_draft_of_a_write_in_progress_is_left_alone(tmp_path):
    write_files({tmp_path / "m.json": [b"slow"]}, overwrite=True, verify=lambda _: write(tmp_path, {"m.json": "quick"}))
    assert visible(tmp_path) == {"m.json": "slow"}


def test_a_refusal_names_every_file_in_the_way(tmp_path):
    write(tmp_path, OLD)
    with pytest.raises(GraphLensError, match=r"m\.json: exists already, and so do m\.so and m\.params"):
        write_files({tmp_path / name: [b""] for name in NAMES}, overwrite=False)
