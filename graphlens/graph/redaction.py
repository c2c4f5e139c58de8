"""Taking local folders and lines of source out of text that is to be shared."""

from __future__ import annotations

import os
import re
from collections.abc import Container, Iterable
from html import escape
from pathlib import PureWindowsPath

from .origin import SourceLine

_FRAME = re.compile(r'File "([^"\n]+)", line (\d{1,9})(?:, in .*)?(?:\n {4,}(?!File ")\S.*)*')
_LETTER = r"""[^\s/\\"'<>&,;:()\[\]]"""
_FOLDER = rf"[/\\]+{_LETTER}+(?: {_LETTER}+){{0,3}}(?=[/\\])"  # Its name may hold spaces.
_PATH = re.compile(rf"(?<![\w/\\<+.:])(?:[A-Za-z]:|~)?(?:{_FOLDER})+[/\\]+{_LETTER}+")
_FILE = re.compile(
    r"^[A-Za-z]:|^~|^\\\\|\.(?:py|ipynb|so|dll|dylib|cc|cpp|h|onnx|pb|pt|pth|bin|txt|json|csv|npy|npz)\.?$"
)


class Redaction:
    """Shortens paths in a text to the names of their files, and the frames of a stack trace to `net.py:3`.

    `paths` are known to be paths. Any other text counts as one if it is absolute, and exists here or ends like a file's
    name. `names` stay as they are: an ONNX node may be called "/home/conv".
    """

    def __init__(self, paths: Iterable[str] = (), names: Container[str] = ()) -> None:
        spellings = {each for path in paths for each in (path, repr(path)[1:-1], escape(path))}
        self._paths = sorted((path for path in spellings if _file_name(path) != path), key=len, reverse=True)
        self._names = names

    def __call__(self, text: str) -> str:
        if text in self._names:
            return text
        for path in self._paths:
            text = text.replace(path, _file_name(path))
        text = _FRAME.sub(lambda frame: str(SourceLine(frame[1], int(frame[2]))), text)
        return _PATH.sub(lambda found: _file_name(found[0]) if self._is_path(found[0]) else found[0], text)

    def _is_path(self, text: str) -> bool:
        if text in self._names:
            return False
        # Looking at a share would connect to it.
        return bool(_FILE.search(text)) or (text[1] not in "/\\" and os.path.exists(text.rstrip(".")))


def _file_name(path: str) -> str:
    return PureWindowsPath(path).name  # It splits at either kind of slash.
