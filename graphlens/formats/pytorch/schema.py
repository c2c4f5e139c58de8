"""The parts of torch's export schema (torch/_export/serde/schema.py, version 8) that graphlens reads.

A union is written as an object with one key, which names the alternative, such as `{"as_int": 3}`.
"""

from __future__ import annotations

from typing import Any

from msgspec import Struct

MAJOR_VERSION = 8

DTYPES = {
    1: "uint8", 2: "int8", 3: "int16", 4: "int32", 5: "int64", 6: "float16", 7: "float32", 8: "float64",
    10: "complex64", 11: "complex128", 12: "bool", 13: "bfloat16", 28: "uint16", 29: "float8_e4m3fn",
    30: "float8_e5m2", 31: "float8_e4m3fnuz", 32: "float8_e5m2fnuz", 33: "float8_e8m0fnu", 34: "uint32", 35: "uint64",
}  # fmt: skip
"""torch and numpy spell these alike."""
LAYOUTS = {1: "sparse_coo", 2: "sparse_csr", 3: "sparse_csc", 4: "sparse_bsr", 5: "sparse_bsc", 7: "strided"}
MEMORY_FORMATS = {1: "contiguous_format", 2: "channels_last", 3: "channels_last_3d", 4: "preserve_format"}
KEYWORD = 2

Union = dict[str, Any]


class Named(Struct):
    name: str


class Expression(Struct):
    expr_str: str
    hint: Union | None = None
    """Its value for the example inputs."""


class Size(Struct):
    as_int: int | None = None
    as_expr: Expression | None = None


class TensorMeta(Struct):
    dtype: int
    sizes: list[Size]
    strides: list[Size]
    storage_offset: Size


class NamedArgument(Struct):
    name: str
    arg: Union
    kind: int | None = None


class Node(Struct):
    target: str
    inputs: list[NamedArgument]
    outputs: list[Union]
    metadata: dict[str, str]
    name: str | None = None


class Graph(Struct):
    inputs: list[Union]
    outputs: list[Union]
    nodes: list[Node]
    tensor_values: dict[str, TensorMeta]


class GraphArgument(Struct):
    name: str
    graph: Graph


class Spec(Struct):
    """What an input or output of the main graph is for. Its kind is the key that it is filed under."""

    name: str = ""
    parameter_name: str = ""
    buffer_name: str = ""
    tensor_constant_name: str = ""
    user_input_name: str = ""

    @property
    def target(self) -> str:
        """The dotted name of the weight, or the name of the input, that it stands for."""
        return self.parameter_name or self.buffer_name or self.tensor_constant_name or self.user_input_name


class Signature(Struct):
    input_specs: list[dict[str, Spec]]
    output_specs: list[dict[str, Spec]]


class CallSignature(Struct):
    in_spec: str
    out_spec: str
    forward_arg_names: list[str] | None = None


class ModuleCall(Struct):
    fqn: str
    signature: CallSignature | None = None


class GraphModule(Struct):
    graph: Graph
    signature: Signature
    module_call_graph: list[ModuleCall]


class Range(Struct):
    min_val: int | None = None
    max_val: int | None = None


class Version(Struct):
    major: int
    minor: int


class Versioned(Struct):
    schema_version: Version


class Program(Struct):
    graph_module: GraphModule
    range_constraints: dict[str, Range]
    torch_version: str = ""
    guards_code: list[str] = []


class Payload(Struct):
    path_name: str
    use_pickle: bool
    tensor_meta: TensorMeta | None = None


class Payloads(Struct):
    config: dict[str, Payload]


def alternative(union: Union) -> tuple[str, Any]:
    """A union's key and value."""
    if len(union) != 1:
        raise ValueError(f"a value has {len(union)} types")
    return next(iter(union.items()))
