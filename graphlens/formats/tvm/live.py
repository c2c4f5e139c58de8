"""Taking apart what `relay.build` returns. TVM is not imported: whoever holds its result has done that."""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path
from typing import Any


def exported(build: Any) -> tuple[str, bytes, bytes | None]:
    """The graph JSON, the params and the library. There is no library if this machine cannot link one."""
    params = bytes(sys.modules["tvm"].runtime.save_param_dict(build.get_params()))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "mod.so")
        try:
            build.get_lib().export_library(str(path))
            library = path.read_bytes()
        except (OSError, RuntimeError, ValueError):
            library = None
    return build.get_graph_json(), params, library
