"""ONNX types in graphlens's spelling."""

from __future__ import annotations

from onnx import TensorProto, TypeProto, helper

from ...graph.records import Shape, Type

NUMPY_NAMES = {code: helper.tensor_dtype_to_np_dtype(code).name for code in helper.get_all_tensor_dtypes()}


def dtype_of(type: TypeProto) -> str | None:
    """The numpy name of a tensor's dtype, a text such as `sequence<float32>` for a container, or None."""
    match kind := type.WhichOneof("value"):
        case "tensor_type" | "sparse_tensor_type":
            return NUMPY_NAMES.get(getattr(type, kind).elem_type)
        case "sequence_type" | "optional_type":
            return f"{kind.removesuffix('_type')}<{dtype_of(getattr(type, kind).elem_type) or '?'}>"
        case "map_type":
            return f"map<{NUMPY_NAMES.get(type.map_type.key_type, '?')},{dtype_of(type.map_type.value_type) or '?'}>"
    return None


def shape_of(type: TypeProto) -> Shape | None:
    """Each axis as a size, a symbol or None. The shape itself is None if even the rank is unknown."""
    tensor = type.sparse_tensor_type if type.HasField("sparse_tensor_type") else type.tensor_type
    if not tensor.HasField("shape"):
        return None
    return tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else str(dim.dim_param) or None
        for dim in tensor.shape.dim
    )


def described(type: TypeProto) -> Type:
    """The dtype and shape of a TypeProto."""
    return dtype_of(type), shape_of(type)


def tensor_type(dtype: str | None, shape: Shape | None) -> TypeProto:
    """The TypeProto of a tensor: the inverse of `described`."""
    code = next((code for code, name in NUMPY_NAMES.items() if name == dtype), TensorProto.UNDEFINED)
    return helper.make_tensor_type_proto(code, shape)


def runtime_type(type: TypeProto) -> str:
    """As onnxruntime spells it, such as `seq(tensor(float))`."""
    match type.WhichOneof("value"):
        case "sequence_type":
            return f"seq({runtime_type(type.sequence_type.elem_type)})"
        case "optional_type":
            return f"optional({runtime_type(type.optional_type.elem_type)})"
        case "map_type":
            return f"map({element_name(type.map_type.key_type)},{runtime_type(type.map_type.value_type)})"
    return f"tensor({element_name(type.tensor_type.elem_type)})"


def element_name(code: int) -> str:
    """ONNX's own name for an element type, such as `float`."""
    return TensorProto.DataType.Name(code).lower() if code in NUMPY_NAMES else "undefined"  # type: ignore[arg-type]
