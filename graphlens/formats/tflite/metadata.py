"""TFLITE_METADATA: a flatbuffer inside the model that describes each subgraph's inputs and outputs by position."""

from __future__ import annotations

import io
import struct

from ...graph.records import SIDES, Side
from .flatbuffer import Reader, Table
from .schema import ModelFile

_MODEL_METADATA, _SUBGRAPHS = 6, 3
_TENSORS: dict[Side, int] = {"input": 2, "output": 3}


def reordered_metadata(file: ModelFile, reader: Reader, subgraph: int, side: Side, order: list[int]) -> dict[int, int]:
    """The pointers to redirect so that the descriptions follow a subgraph's reordered inputs or outputs.

    `order` holds the old positions in their new order. The result maps a pointer's file offset to its new target's.
    Raises ValueError, with the reason, if the descriptions cannot be matched to the tensors.
    """
    targets: dict[int, int] = {}
    for entry in Table(reader, 0).tables(_MODEL_METADATA):
        if entry.string(0) != b"TFLITE_METADATA":
            continue
        try:
            start, length = file.buffers[entry.number(1, "I")]
            root = Table(Reader(io.BytesIO(file.content.read(start, length)), length), 0)
            lists = {
                (index, each): table.tables(_TENSORS[each])
                for index, table in enumerate(root.tables(_SUBGRAPHS))
                for each in SIDES
            }
        except (IndexError, ValueError, struct.error) as error:
            raise ValueError("cannot be read") from error
        if not (described := lists.pop((subgraph, side), [])):
            continue
        if len(described) != len(order):
            raise ValueError(f"describes {len(described)} of them where the subgraph has {len(order)}")
        if any(other[0].pointer == described[0].pointer for other in lists.values() if other):
            raise ValueError("uses the same list for other tensors")
        targets |= {start + described[new].pointer: start + described[old].position for new, old in enumerate(order)}
    return targets
