"""Editing a model without unpacking it, which would drop unknown fields and break the offset layout.

Offsets in a flatbuffer point forward, so new parts go after its end and the old offsets are pointed at them.
"""

from __future__ import annotations

import struct
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ...errors import GraphLensError
from ...naming.plan import Plan
from .archive import find_archive, shift_archive
from .copying import KEY, SIGNATURE, Layout, UnknownFieldError, renamed_copy, tensor_layout
from .flatbuffer import Reader, Table
from .metadata import reordered_metadata
from .network import TFLiteNetwork
from .schema import KEY_NAME, SIGNATURE_NAME, SUBGRAPH_PORTS, TENSOR_NAME, ModelFile, Signature, SignatureKey

_ALIGNMENT = 64
"""Whatever follows the flatbuffer moves by a multiple of this, and so stays aligned for any kernel."""


class SignatureRename(NamedTuple):
    """A patch in a Plan that renames a signature or one of its keys."""

    holder: SignatureKey | Signature
    name: str


def edited_bytes(network: TFLiteNetwork, plan: Plan) -> bytes:
    """The model file with the plan's new names and orders. Tensor indices and weights stay as they are.

    Raises GraphLensError if the edit would lose a field, or leave the metadata describing the wrong tensors.
    """
    file = network.file
    if plan.node_names:
        raise GraphLensError(f"{network.label}: {file.dialect.title} operators have no names. Rename their tensors.")
    with file.content.open() as stream:
        reader = Reader(stream, file.content.size)
        editor = _Editor(file, reader)
        try:
            for ref, name in plan.tensor_names.items():
                editor.rename(network.stored(ref).pointer, TENSOR_NAME, name, tensor_layout(file.dialect))
            for holder, name in (*plan.patches, *_new_keys(network, plan)):
                field, layout = (KEY_NAME, KEY) if isinstance(holder, SignatureKey) else (SIGNATURE_NAME, SIGNATURE)
                editor.rename(holder.pointer, field, name, layout)
        except UnknownFieldError as error:
            raise GraphLensError(
                f"{network.label}: there is no room for the name {name!r}, and making some would lose a field that is "
                "newer than graphlens. Name the tensor where the model is exported."
            ) from error
        for (graph, side), order in plan.port_orders.items():
            index = network.subgraph_indices[graph]
            subgraph = file.subgraphs[index]
            editor.set_indices(subgraph.pointer, SUBGRAPH_PORTS[side], [subgraph.ports[side][old] for old in order])
            if bound := network.active_signatures.get(graph):  # tflite2circle orders the ports by their keys.
                keys, places = bound.keys[side], {old: new for new, old in enumerate(order)}
                ordered = sorted(
                    keys, key=lambda entry: len(order) if entry.position is None else places[entry.position]
                )
                editor.reorder([entry.key.pointer for entry in keys], [entry.key.pointer for entry in ordered])
            try:
                editor.redirect(reordered_metadata(file, reader, index, side, order))
            except ValueError as error:
                raise GraphLensError(
                    f"{network.label}: its {side}s cannot be reordered, as TFLITE_METADATA goes by their positions and "
                    f"{error}. Write the metadata again, or leave signature_order out if you gave it."
                ) from error
    return editor.result()


def _new_keys(network: TFLiteNetwork, plan: Plan) -> Iterator[SignatureRename]:
    bound = network.active_signatures.get(0)
    for side, keys in bound.keys.items() if bound else ():
        for key, _, position in keys:
            if position is not None and (name := plan.signature_keys.get((side, position))):
                yield SignatureRename(key, name)


class _Editor:
    """Collects new parts, and the pointers that must lead to them, until `result` writes both into a copy."""

    def __init__(self, file: ModelFile, reader: Reader) -> None:
        self._file, self._reader = file, reader
        self._archive = find_archive(file.content)
        starts = [*file.external_offsets.values(), *([self._archive.start] if self._archive else [])]
        # New parts go before the weights and the archive that may follow the flatbuffer.
        self._end = min((start for start in starts if start >= file.parsed_end), default=file.content.size)
        self._added = bytearray()
        self._targets: dict[int, int] = {}
        records = [tensor for subgraph in file.subgraphs for tensor in subgraph.tensors]
        keys = [key for signature in file.signatures for keys in signature.keys.values() for key in keys]
        pointers = [record.pointer for group in (records, keys, file.signatures) for record in group]
        self._uses = Counter(map(reader.follow, pointers))

    def rename(self, pointer: int, field: int, name: str, layout: Layout) -> None:
        """Set a string field of the table at `pointer`. A table that lacks it, or is shared, is replaced by a copy."""
        table, raw = Table(self._reader, pointer), name.encode()
        if table.address(field) and self._uses[table.position] == 1:
            self._targets[table.address(field)] = self._add(struct.pack("<I", len(raw)) + raw + b"\0")
        else:
            copy = renamed_copy(table, layout, field, raw)
            self._targets[pointer] = self._add(copy) + struct.unpack_from("<I", copy)[0]

    def set_indices(self, pointer: int, field: int, indices: list[int]) -> None:
        """Replace a vector of tensor indices that the table at `pointer` already has."""
        vector = struct.pack(f"<I{len(indices)}i", len(indices), *indices)
        self._targets[Table(self._reader, pointer).address(field)] = self._add(vector)

    def reorder(self, pointers: list[int], order: list[int]) -> None:
        """Make each pointer lead where the one at its place in `order` does."""
        targets = [self._targets.get(pointer) or self._reader.follow(pointer) for pointer in order]
        self._targets.update(zip(pointers, targets, strict=True))

    def redirect(self, targets: dict[int, int]) -> None:
        """Make pointers lead to other parts that the file already has."""
        self._targets |= targets

    def result(self) -> bytes:
        """The whole edited file."""
        data, added = bytearray(self._file.content.read()), self._added + bytes(-len(self._added) % _ALIGNMENT)
        for pointer, target in self._targets.items():
            struct.pack_into("<I", data, pointer, target - pointer)
        for address, offset in self._file.external_offsets.items():
            if offset >= self._end:
                struct.pack_into("<Q", data, address, offset + len(added))
        if self._archive and self._archive.start >= self._end:
            shift_archive(data, self._archive, len(added))
        return b"".join([memoryview(data)[: self._end], added, memoryview(data)[self._end :]])

    def _add(self, part: bytes) -> int:
        """Append an aligned part, and return the file offset that it will have."""
        self._added += bytes(-(self._end + len(self._added)) % 8) + part
        return self._end + len(self._added) - len(part)
