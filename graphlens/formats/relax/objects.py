"""TVM's JSON: a flat list of typed objects, whose fields hold either a plain value or the index of another object.

The file does not say which of the two an integer is. That is in TVM's C++ classes and changes between releases, so only
releases whose layout is known are read.

A development build counts as another release. The layouts were tried with 0.26.0 and 0.27.0.post1.
"""

from __future__ import annotations

import builtins
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ...errors import GraphLensError
from ...graph.text import shortened

T = TypeVar("T")

RELEASES = ("0.26", "0.27")

_RENAMED = {
    "relax.expr.Constant": "ir.GenericConst",
    "relax.expr.StringImm": "ir.StringImm",
    "relax.expr.Tuple": "ir.Tuple",
    "relax.expr.TupleGetItem": "ir.TupleGetItem",
    "relax.expr.DataflowVar": "ir.Var",
}
"""Types that are read as another: 0.26's as 0.27 calls them, and one whose difference does not matter here."""

_INTEGER_FIELDS = {
    "axis", "batch_axis", "batch_dims", "channel_axis", "coord_start", "cubic_exclude", "data_alignment", "depth",
    "device_type", "groups", "id_index", "ignore_index", "index", "iter_type", "k", "kind", "max_output_size", "ndim",
    "num_groups", "num_workers", "offset_factor", "repeats", "sample_ratio", "score_index", "seq_axis", "top_k",
    "upscale_factor", "vdevice_id",
}  # fmt: skip
_EXCEPT = {
    ("relax.attrs.TileAttrs", "repeats"),
    ("target.Target", "kind"),
    *(
        (f"relax.attrs.{name}Attrs", "axis")
        for name in "ArgmaxArgmin Concat ExpandDims Repeat Scanop Squeeze Stack Statistical Take".split()  # noqa: SIM905
    ),
}  # fmt: skip


def is_integer_field(type: str, name: str) -> bool:
    """Whether the field holds a number itself, not an object's index."""
    return name in _INTEGER_FIELDS and (type, name) not in _EXCEPT


def is_saved_by_tvm(json: dict[str, Any]) -> bool:
    """Whether this is what `save_json` writes in any release."""
    return "nodes" in json and ("root_index" in json or "b64ndarrays" in json)


class Table:
    """The objects of one file. Another layout raises GraphLensError, and damage ValueError."""

    def __init__(self, json: dict[str, Any], label: str) -> None:
        if not is_saved_by_tvm(json):
            raise ValueError("it is not what tvm.ir.save_json writes")
        about = json.get("metadata") or json.get("attrs")
        self.version = shortened(str(about.get("tvm_version", "")), 40) if isinstance(about, dict) else ""
        match = re.fullmatch(r"(\d+\.\d+)\.\d+(\.post\d+)?", self.version)
        if not match or match[1] not in RELEASES:
            writer = f"TVM {self.version}" if self.version else "an unknown version of TVM"
            raise GraphLensError(
                f"{label}: was saved by {writer}, and graphlens reads the Relax modules of releases "
                f"{' and '.join(RELEASES)} only. Import and save the model with one of those."
            )
        self.release = match[1]
        self._entries = _checked(json["nodes"], list, "its list of objects")
        self._visits_left = 100_000 + 200 * len(self._entries)
        self.root = self.object(json.get("root_index"))

    def object(self, index: Any) -> Object:
        self._visits_left -= 1
        if self._visits_left < 0:  # A few objects that each mention the next twice would unfold without end.
            raise ValueError("its objects refer to each other too often")
        if type(index) is not int or not 0 <= index < len(self._entries):
            raise ValueError(f"there is no object {shortened(repr(index), 40)}")
        entry = _checked(self._entries[index], dict, f"object {index}")
        kind = _checked(entry.get("type"), str, f"the type of object {index}")
        return Object(index, _RENAMED.get(kind, kind), entry.get("data"), self)


@dataclass(frozen=True, slots=True)
class Object:
    """One entry of a table. Asking it for what it does not have raises ValueError."""

    index: int
    type: str = field(compare=False)
    data: Any = field(compare=False)
    table: Table = field(compare=False)

    def __bool__(self) -> bool:
        return self.type != "None"

    def __getitem__(self, name: str) -> Object:
        """The object that a field refers to."""
        return self.table.object(self.plain(name, int))

    def __iter__(self) -> Iterator[Object]:
        """The items of an array, or the keys and values of a map in turn."""
        return map(self.table.object, self.value(list))

    def plain(self, name: str, kind: builtins.type[T]) -> T:
        return _checked(self.value(dict).get(name), kind, f"{name} of {self}")

    def value(self, kind: builtins.type[T]) -> T:
        return _checked(self.data, kind, f"the data of {self}")

    def fields(self) -> dict[str, Any]:
        """Each field's object or plain value, without the place in the source."""
        return {
            name: self[name] if type(value) is int and not self._holds_number(name) else value
            for name, value in self.value(dict).items()
            if name != "span"
        }

    def pairs(self) -> list[tuple[Object, Object]]:
        items = list(self)
        if len(items) % 2:
            raise ValueError(f"{self} has a key without a value")
        return list(zip(items[::2], items[1::2], strict=True))

    def text(self) -> str:
        text = self.value(str)
        text.encode()  # JSON can spell half a character.
        return text

    def _holds_number(self, name: str) -> bool:
        if name == "value" and self.type in ("ir.IntImm", "ir.FloatImm"):
            return self.type == "ir.FloatImm" or self.table.release == "0.26"
        return is_integer_field(self.type, name)

    def __str__(self) -> str:
        return f"object {self.index} ({self.type})"


def _checked(value: Any, kind: type[T], subject: str) -> T:
    if type(value) is not kind:
        raise ValueError(f"{subject} is {'missing' if value is None else f'no {kind.__name__}'}")
    return value
