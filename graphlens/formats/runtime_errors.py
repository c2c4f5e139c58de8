"""Makes a runtime's error message fit to be saved with a run. Workers use it, so it needs only Python 3.8."""

import os
import re

_FOLDERS = re.compile(r"""(?<![\w.:/\\)\]}-])(?:[A-Za-z]:)?[/\\](?:[^\s/\\:'"]+(?: [^\s/\\:'"]+)?[/\\])+""")


def without_folders(message: str) -> str:
    """Shortens each absolute path to its file name, since saved runs are passed on to other people."""
    return _FOLDERS.sub("", message.replace(os.getcwd() + os.sep, ""))
