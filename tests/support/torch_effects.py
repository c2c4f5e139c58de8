"""Run this file to write graphlens/formats/pytorch/effects.txt from the schemas of the installed torch."""

import torch
import torch.ao.quantization.fx._decomposed

from samples import ROOT

HEADER = """\
# Written by tests/support/torch_effects.py from torch's schemas. Each line has an operator, the arguments that it
# writes to and, after the arrow, the argument whose memory each result may share. `~>` changes a shape in place.
"""
# These can return their first argument, or a view of it, although their schemas do not say so. Some are tagged
# `maybe_aliasing_or_mutating`.
UNDECLARED_VIEWS = (  # noqa: SIM905
    "alpha_dropout atleast_1d atleast_2d atleast_3d broadcast_tensors cartesian_prod conj_physical data dropout einsum "
    "feature_alpha_dropout feature_dropout meshgrid sum_to_size to_dense type_as unsafe_chunk unsafe_split "
    "unsafe_split_with_sizes _unsafe_view"
).split()


def lines():
    for schema in torch._C._jit_get_all_schemas():
        namespace, name = schema.name.split("::")
        full_name = ".".join(filter(None, [schema.name, schema.overload_name]))
        if namespace in ("aten", "prims", "quantized_decomposed") and torch._C._dispatch_has_kernel(full_name):
            overload = getattr(getattr(getattr(torch.ops, namespace), name), schema.overload_name or "default")
            marked = [argument for argument in schema.arguments if argument.alias_info]
            # prims marks the argument of its one view as written.
            writes = [each.name for each in marked if each.alias_info.is_write and full_name != "prims::as_strided"]
            shared = [_shared(result, marked) for result in schema.returns]
            if name in UNDECLARED_VIEWS and not marked:
                shared = [next(each.name for each in schema.arguments if "Tensor" in str(each.type))]
            if writes or set(shared) - {"-"}:
                yield " ".join(
                    [str(overload), *writes, "~>" if torch.Tag.inplace_view in overload.tags else "->", *shared]
                )


def _shared(result, marked):
    """A list of views, `Tensor(a)[]`, has its mark on the items, where Python cannot see it."""
    if not result.alias_info:
        return "-"
    sets = result.alias_info.before_set
    return next(each.name for each in marked if not sets or each.alias_info.before_set == sets)


if __name__ == "__main__":
    (ROOT / "graphlens/formats/pytorch/effects.txt").write_text(HEADER + "\n".join(sorted(lines())) + "\n")
