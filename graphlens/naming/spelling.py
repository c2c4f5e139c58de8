"""How converters turn names into identifiers."""

from __future__ import annotations

import builtins
import keyword
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

_COREML_RESERVED = {
    "any", "bf16", "bool", "dict", "false", "fp16", "fp32", "fp64", "func", "list", "program", "state", "string",
    "tensor", "true", "tuple", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
}  # fmt: skip
_FX_IMPORTS = {"inf", "nan", "NoneType", "torch", "device", "pytree", "fx_pytree"}
# The interpreter and IPython add builtins of their own, which torch does not see in a script. It lets `None` pass.
_FX_RESERVED = {*keyword.kwlist, *dir(builtins), *_FX_IMPORTS} - {"_", "display", "get_ipython", "__IPYTHON__", "None"}
_FX_NAME = re.compile(r"([A-Za-z_][A-Za-z0-9_]*?)(?:_(\d{1,4000}))?$")


def underscored(name: str) -> str:
    """Replace each byte that is no letter or digit by `_`, as C++ tools do: a three-byte character becomes three."""
    return re.sub(rb"[^A-Za-z0-9]", b"_", name.encode()).decode()


def c_identifier(name: str) -> str:
    """The name with underscores for punctuation, and one more before a leading digit."""
    return re.sub("^(?=[0-9])", "_", underscored(name))


def file_name(name: str) -> str:
    """A spelling that is equal for names which would be one file on Windows or macOS."""
    return unicodedata.normalize("NFC", re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", name).casefold()).rstrip(". ")


def coreml(names: Sequence[str], inputs: Sequence[int], outputs: Sequence[int]) -> list[str]:
    """The names that coremltools 9.0 gives the tensors of an ML program, in float32.

    `names` are in the program's order, and `inputs` and `outputs` are places in that list. The converter sanitises the
    inputs and outputs first and the rest later. After each step it makes inner names give way, so only an input or
    output can end with the same name as another.
    """
    spelled = dict(enumerate(names))
    ports = list(dict.fromkeys([*inputs, *sorted(outputs)]))
    inner = sorted(spelled.keys() - ports)
    for places in ports, list(dict.fromkeys([*inputs, *spelled])):
        spelled.update(zip(places, coreml_sanitised([spelled[place] for place in places]), strict=True))
        taken = {spelled[place] for place in ports}
        suffixes: dict[str, int] = {}
        for place in inner:
            stem = spelled[place]
            while spelled[place] in taken:
                suffixes[stem] = suffixes.get(stem, 0) + 1
                spelled[place] = f"{stem}_{suffixes[stem]}"
            taken.add(spelled[place])
    return list(spelled.values())


def coreml_sanitised(names: Iterable[str]) -> Iterator[str]:
    """One pass of coremltools' NameSanitizer, which makes a name unique only if it had to change it."""
    seen = set()
    for name in names:
        spelled = re.sub("^(?=[0-9])", "var_", re.sub("[^A-Za-z0-9_]", "_", name))
        spelled += "_workaround" * (spelled in _COREML_RESERVED)
        is_changed, attempt = spelled != name, 0
        while is_changed and spelled in seen:
            spelled, attempt = f"{spelled}_{attempt}", attempt + 1
        seen.add(spelled)
        yield spelled


def torch_fx(names: Iterable[str]) -> Iterator[str]:
    """The names that torch.fx 2.13 gives nodes which ask for these, in order. They are all distinct.

    A name that is taken or reserved gets a numeric suffix, counting on from the last one that its stem had.
    """
    seen: set[str] = set()
    counts: dict[str, int] = {}
    for name in names:
        spelled = name
        if not _FX_NAME.match(name):
            spelled = re.sub("^(?=[0-9])", "_", re.sub("[^A-Za-z0-9_]+", "_", name) or "_unnamed")
        match = _FX_NAME.match(spelled)
        assert match
        stem, suffix = match.groups()
        number = counts.get(stem, 0) if suffix is None or spelled in seen else int(suffix)
        while spelled in seen or spelled in _FX_RESERVED:
            number += 1
            spelled = f"{stem}_{number}"
        seen.add(spelled)
        counts[stem] = number
        yield spelled


def relax(names: Iterable[str]) -> Iterator[str]:
    """The names that the ONNX importer of TVM 0.27 gives inputs that have these, in order. They are all distinct."""
    counts: dict[str, int] = {}
    for name in names:
        stem = name.replace(".", "_") or "empty_"
        spelled = stem = stem if stem[0].isalpha() or stem[0] == "_" else f"input_{stem}"
        while spelled in counts:
            counts[stem] += 1
            spelled = f"{stem}_{counts[stem]}"
        counts[spelled] = 0
        yield spelled
