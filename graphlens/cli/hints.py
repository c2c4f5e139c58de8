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
# Whole words only, which leaves alone the quoted names from a model.
_ADVICE = re.compile(rf"(?<=[ (])({'|'.join(map(re.escape, _IN_A_SHELL))})(?=[.,]?(?:\s|$))")
_CHECK = re.compile(r"(?<= )model\.check\('([\w.-]+)'\)")


def for_a_shell(message: str) -> str:
    return _CHECK.sub(r"graphlens check -t \1", _ADVICE.sub(lambda match: _IN_A_SHELL[match[0]], message))
