"""The library's messages give their advice in Python. A shell needs it as commands and options."""

import re

_IN_A_SHELL = {
    "overwrite=True": "--overwrite",
    "run=True or inputs": "--run or --inputs",
    "python='mxnet-env/bin/python'": "--python mxnet-env/bin/python",
    "fix(choices=...)": "graphlens fix --choose",
    "fix(also=['signature_order'])": "graphlens fix --also signature_order",
    "read_run(folder)": "graphlens report --values FOLDER",
    "Pass it to run()": "Pass it with --inputs",
    "give smaller dims": "give a smaller --dim",
    "Search with model.find(text)": "See graphlens table MODEL",
    "gl.targets()": "graphlens targets",
    "model.outputs": "graphlens table MODEL outputs",
    **{f"{keyword}=": f"--{keyword}" for keyword in ("focus", "only", "params", "python", "signature")},
}
_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""  # A name from a model, which stays as it is.
_ADVICE = rf"(?<= )(?:{'|'.join(map(re.escape, _IN_A_SHELL))})"
_CHECK = r"(?<= )model\.check\('(?P<target>[\w.-]+)'\)"


def for_a_shell(message: str) -> str:
    def translated(match: re.Match[str]) -> str:
        return f"graphlens check -t {match['target']}" if match["target"] else _IN_A_SHELL.get(match[0], match[0])

    return re.sub(f"{_QUOTED}|{_ADVICE}|{_CHECK}", translated, message)
