"""What every recipe is, and how its code is written. Text from a model enters code only through `repr`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

from ..conversion import Conversion


@dataclass(frozen=True, kw_only=True)
class Recipe(ABC):
    """One call of a quantiser or a converter, with all its settings."""

    exclude: tuple[str, ...] = ()
    """The nodes that a remedy leaves in float, by the tool's names."""
    left_out: tuple[str, ...] = ()
    """Those that b has in float already."""

    reads_a: ClassVar[bool] = True
    """Whether the code converts a's own file with onnxruntime, so that a worker can run it."""
    needs_reader: ClassVar[bool] = False
    """Whether the code expects a CalibrationDataReader called `reader`."""

    @classmethod
    @abstractmethod
    def shown_by(cls, conversion: Conversion) -> Self | None:
        """The call that made b, or None if another tool did."""

    @abstractmethod
    def code(self, source: str) -> str:
        """Python that converts the model at the path `source`, and saves the result in the current folder."""

    def improvements(self, conversion: Conversion) -> Iterator[Action]:
        """Settings for the whole model that may lower its error, those that cost least in size and speed first."""
        return iter(())

    def names(self, conversion: Conversion, nodes: Collection[int]) -> list[str]:
        """What the tool's list of exceptions calls some nodes of a."""
        return conversion.names(nodes, as_in_b=conversion.subjects.matching.across_formats)

    def excluding(self, conversion: Conversion, nodes: Collection[int]) -> Self:
        return replace(self, exclude=tuple(self.names(conversion, nodes)))

    def _exclusions(self) -> str:
        lines = [f"exclude = {name_list(self.exclude)}"] if self.exclude or not self.left_out else []
        if self.left_out:
            lines.append("# The first conversion left these out already.")
            lines.append(f"exclude {'+=' if self.exclude else '='} {name_list(self.left_out)}")
        return "\n".join(lines)


class Restored(NamedTuple):
    """b with these nodes as they are in a. Such a model is joined from the two, and needs no tool."""

    nodes: tuple[int, ...]


class Action(NamedTuple):
    """One step of a remedy: what it does, to which nodes of a, and how to make the model with all steps so far."""

    text: str
    nodes: tuple[int, ...]
    result: Recipe | Restored


RESTORE = "restore"
"""The text of the action that gives nodes a's own numbers back."""


class Name(str):
    """A setting that is written as it stands, and not as a string."""

    def __repr__(self) -> str:
        return str(self)


def name_list(names: Sequence[str], indent: str = "") -> str:
    return "[\n" + "".join(f"{indent}    {name!r},\n" for name in names) + f"{indent}]" if names else "[]"


def arguments(settings: Mapping[str, object]) -> str:
    """Keyword arguments, one a line. Those that are None are left to the tool's default."""
    return "\n".join(f"    {name}={value!r}," for name, value in settings.items() if value is not None)


def has_external_data(conversion: Conversion) -> bool:
    """Whether b's weights lie in a file of their own, as those beyond 2 GB must."""
    return bool(conversion.b.model.document.parsed.weights.has_external_files)  # type: ignore[attr-defined]
