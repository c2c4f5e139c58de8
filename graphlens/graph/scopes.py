"""The hierarchy that exporters write into names."""

MAX_SCOPE_DEPTH = 32


def scope_of(name: str) -> tuple[str, ...]:
    """`/encoder/layer.0/Add` lies in the scope ("encoder", "layer.0")."""
    return tuple(filter(None, name.split("/")[:-1]))[:MAX_SCOPE_DEPTH] if "/" in name else ()
