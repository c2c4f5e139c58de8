"""The messages of runtimes go into saved runs, so they must not tell where the author keeps files."""

import pytest

from graphlens.formats.runtime_errors import without_folders


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("[10:00:00] /home/ann/mxnet/src/op.cc:12: Check failed", "[10:00:00] op.cc:12: Check failed"),
        ("cannot open '/Users/Ann Lee/models/words.txt'", "cannot open 'words.txt'"),
        (r"(defined at C:\Users\ann\worker.py:80)", "(defined at worker.py:80)"),
    ],
)
def test_absolute_paths_lose_their_folders(message, expected):
    assert without_folders(message) == expected


@pytest.mark.parametrize("message", ["dense/bias/read failed", "on /job:localhost/replica:0/task:0", "3 / 4 / 5"])
def test_names_devices_and_arithmetic_stay(message):
    assert without_folders(message) == message
