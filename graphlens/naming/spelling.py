"""How converters turn names into identifiers."""

from __future__ import annotations

import builtins
import keyword
import re
import unicodedata
from collections.abc import Iterator

_COREML_RESERVED = {
    "any", "bf16", "bool", "dict", "false", "fp16", "fp32", "fp64", "func", "list", "program", "state", "string",
    "tensor", "true", "tuple", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
}  # fmt: skip
# The interpreter and IPython add builtins of their own, such as `_`, that torch does not see when it is imported.
_FX_RESERVED = {*keyword.kwlist, *dir(builtins), "inf", "nan", "NoneType", "torch", "device"} - {"_", "display"}


def underscored(name: str) -> str:
    """As C++ tools do it, byte by byte: one three-byte character becomes three underscores."""
    return re.sub(rb"[^A-Za-z0-9]", b"_", name.encode()).decode()


def c_identifier(name: str) -> str:
    return re.sub("^(?=[0-9])", "_", underscored(name))


def file_name(name: str) -> str:
    """What is left to tell files apart on Windows and macOS."""
    return unicodedata.normalize("NFC", re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", name).casefold()).rstrip(". ")


def coreml(names: list[str]) -> Iterator[str]:
    """coremltools 9.0 makes a name unique only if it had to change it."""
    seen = set()
    for name in names:
        spelled = re.sub("^(?=[0-9])", "var_", re.sub("[^A-Za-z0-9_]", "_", name))
        spelled += "_workaround" * (spelled in _COREML_RESERVED)
        attempt = 0
        while spelled != name and spelled in seen:
            spelled, attempt = f"{spelled}_{attempt}", attempt + 1
        seen.add(spelled)
        yield spelled


def torch_fx(names: list[str]) -> Iterator[str]:
    """torch.fx 2.13 raises a name's numeric suffix until the name is free."""
    seen: set[str] = set()
    counts: dict[str, int] = {}
    for name in names:
        spelled = re.sub("^(?=[0-9])", "_", re.sub("[^A-Za-z0-9_]+", "_", name) or "_unnamed")
        match = re.fullmatch(r"(.+?)(?:_([0-9]{1,18}))?", spelled)
        assert match
        stem = match[1]
        if match[2] is None or spelled in seen:
            number = counts.get(spelled, 0)
            if spelled in _FX_RESERVED:
                number += 1
                spelled = f"{stem}_{number}"
        else:
            number = int(match[2])
        while spelled in seen:
            number += 1
            spelled = f"{stem}_{number}"
        seen.add(spelled)
        counts[stem] = number
        yield spelled
