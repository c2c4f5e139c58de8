"""Tensor data, wherever it lies: in the proto, elsewhere in the model file, or in an external file."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

import numpy as np
from onnx import SparseTensorProto, TensorProto, helper, numpy_helper

from ...errors import GraphLensError, ValueUnavailable
from ...files.content import Content, Span
from ...files.paths import resolved
from ..packing import BITS, stored_size
from ..wire import encode
from .protos import copied
from .skeleton import INLINE_FIELD, RAW_DATA

MAX_DENSIFIED_ELEMENTS = 1 << 28


class Weights:
    """Reads the data of a model's tensors on demand. `path` is the model's file, from which external data is found."""

    def __init__(self, content: Content, path: Path | None) -> None:
        self._content = content
        self.path = path
        self._files: dict[str, Content | str] = {}

    def pin(self, tensors: Iterable[TensorProto | SparseTensorProto]) -> None:
        """Note the state of each external file now, so that a later change is caught."""
        for stored in tensors:
            for tensor in (stored,) if isinstance(stored, TensorProto) else (stored.values, stored.indices):
                if is_external(tensor):
                    self._file(entries(tensor).get("location", ""))

    def span(self, tensor: TensorProto) -> Span:
        """Where a referenced tensor's bytes lie. Raises ValueUnavailable if they cannot be reached."""
        entry = entries(tensor)
        content = self._content if INLINE_FIELD in entry else self._file(entry.get("location", ""))
        subject = f"{self._content.label}: {tensor.name!r} has no value"
        if isinstance(content, str):
            raise ValueUnavailable(f"{subject}: {content}.")
        try:
            dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
            size = stored_size(dtype, math.prod(tensor.dims))
            offset, length = int(entry.get("offset", 0)), int(entry.get("length", 0)) or size
            content.require(offset, length)
        except (ValueError, KeyError, GraphLensError) as error:
            raise ValueUnavailable(f"{subject}: its stored data cannot be read ({error}).") from error
        return Span(content, offset, length)

    def is_found_from(self, tensor: TensorProto, folder: Path) -> bool:
        """Whether a plain model file in `folder` would find an external tensor's data just as this model does."""
        location, folder = entries(tensor).get("location", ""), resolved(folder)
        if isinstance(file := self._file(location), str):
            return self.path is not None and resolved(self.path.parent) == folder
        return file.path == (path := resolved(folder / location)) and path.is_relative_to(folder)

    def file_of(self, tensor: TensorProto) -> Path | None:
        """The file that holds an external tensor's data, with links followed, or None if it cannot be reached."""
        file = self._file(entries(tensor).get("location", ""))
        return file.path if isinstance(file, Content) else None

    @property
    def has_external_files(self) -> bool:
        return bool(self._files)

    def why_unreadable(self, location: str) -> str:
        """For an external file that lacks some tensor's data."""
        file = self._file(location)
        if isinstance(file, str):
            return file
        return (
            f"its external data file {location!r} has only {file.size:,} bytes, so it is cut short or another model's"
        )

    def is_stored_in(self, tensor: TensorProto, path: Path) -> bool:
        """Whether `path` is the file that holds an external tensor's data, or a link to it."""
        return self.file_of(tensor) == resolved(path)

    def embed(self, tensor: TensorProto) -> None:
        """Read a referenced tensor's bytes back into it."""
        field, data = int(entries(tensor).get(INLINE_FIELD, RAW_DATA)), self.span(tensor).read()
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
        if field == RAW_DATA:
            tensor.raw_data = data
        else:
            tensor.MergeFromString(encode(field, data))

    def array(self, tensor: TensorProto | SparseTensorProto) -> np.ndarray:
        """A new, dense array with the tensor's value. Raises ValueUnavailable if its data is missing or damaged."""
        try:
            if isinstance(tensor, SparseTensorProto):
                return self._densified(tensor)
            if is_referenced(tensor):
                dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
                if dtype.name not in BITS and not dtype.hasobject:  # Not through the proto, which holds 2 GB at most.
                    return np.frombuffer(self.span(tensor).writable(), dtype).reshape(tuple(tensor.dims))
                self.embed(tensor := copied(tensor))
            if tensor.data_type == TensorProto.STRING:  # onnx goes through a numpy string, which drops trailing NULs.
                return np.array([text.decode() for text in tensor.string_data], object).reshape(tuple(tensor.dims))
            return np.require(numpy_helper.to_array(tensor), requirements="W")
        except (ValueError, TypeError, KeyError, IndexError) as error:
            name = tensor.values.name if isinstance(tensor, SparseTensorProto) else tensor.name
            raise ValueUnavailable(f"{self._content.label}: the data of {name!r} is damaged ({error}).") from error

    def _densified(self, tensor: SparseTensorProto) -> np.ndarray:
        if math.prod(filter(None, tensor.dims)) > MAX_DENSIFIED_ELEMENTS:
            raise ValueUnavailable(
                f"{self._content.label}: sparse tensor {tensor.values.name!r} has more than "
                f"{MAX_DENSIFIED_ELEMENTS:,} elements, too many to make dense."
            )
        values, indices = self.array(tensor.values), self.array(tensor.indices)
        dense = np.full(tuple(tensor.dims), "" if values.dtype == object else 0, values.dtype)
        if indices.ndim == 1:
            dense.reshape(-1)[indices] = values
        else:
            dense[tuple(indices.T)] = values
        return dense

    def _file(self, location: str) -> Content | str:
        """The external file, or why it is not to be had."""
        if location not in self._files:
            self._files[location] = self._find(location)
        return self._files[location]

    def _find(self, location: str) -> Content | str:
        if self.path is None:
            return f"it is stored in {location!r}; load the model from its path, so that this file can be found"
        if "\0" in location or PureWindowsPath(location).anchor:
            return f"its external data {location!r} lies outside the model's folder"
        # Hugging Face's cache links the model and its data into one other folder, so that counts as the model's too.
        homes = resolved(self.path.parent), resolved(self.path).parent
        path = resolved(next((home for home in homes if os.path.lexists(home / location)), homes[0]) / location)
        if not any(map(path.is_relative_to, homes)):
            return f"its external data {location!r} lies outside the model's folder"
        if not os.path.isfile(path):
            return f"its external data file {location!r} is missing; put it beside the model and load again"
        content = Content(path, str(path), hold_small=False)
        try:
            is_pointer = content.is_lfs_pointer
        except GraphLensError as error:
            return str(error).rstrip(".")
        if is_pointer:
            return f"its external data file {location!r} is a Git LFS pointer; run `git lfs pull` and load again"
        return content


def entries(tensor: TensorProto) -> dict[str, str]:
    """A tensor's external data fields, such as location, offset and length."""
    return {entry.key: entry.value for entry in tensor.external_data}


def is_referenced(tensor: TensorProto) -> bool:
    """Whether the data is outside the proto: in another file, or left unread in the model's own."""
    return tensor.data_location == TensorProto.EXTERNAL


def is_external(tensor: TensorProto) -> bool:
    """Whether the file itself says that the data is in another file."""
    return is_referenced(tensor) and INLINE_FIELD not in entries(tensor)


def point_to(tensor: TensorProto, location: str, offset: int, length: int) -> None:
    """Make a referenced tensor refer to a range of bytes in the file `location`."""
    tensor.ClearField("external_data")
    for key, value in {"location": location, "offset": offset, "length": length}.items():
        tensor.external_data.add(key=key, value=str(value))
