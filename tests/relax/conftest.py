import json
import os
import random
import subprocess
import sysconfig
from pathlib import Path
from types import SimpleNamespace

import pytest

import graphlens as gl
import needs
from graphlens.api.facade import unwrap
from graphlens.execution.pool import WorkerPool
from samples import DATA, ROOT


@pytest.fixture(scope="session")
def relax_runtime():
    return gl.Runtime("tvm", python=needs.environment("tvm-relax"))


@pytest.fixture(scope="session")
def real_tvm(relax_runtime, tmp_path_factory):
    """What drive_relax.py saved and printed, with the lists of names that it was given."""
    spellings = [stem + suffix for stem in ("x", "0", "input_0") for suffix in ("", ".1", "_1", "_1_1", ".1.1", "_2")]
    draw = random.Random(0)
    given = [["x.1", "x_1"], ["x_1", "x.1"], *(draw.sample([*spellings, "/a", "출", "a:b"], 5) for _ in range(40))]
    folder = tmp_path_factory.mktemp("relax")
    command = [relax_runtime.python, Path(__file__).with_name("drive_relax.py"), folder, sysconfig.get_path("purelib")]
    path = {"PYTHONPATH": os.pathsep.join(map(str, [ROOT, ROOT / "tests" / "support"]))}
    done = subprocess.run(command, input=json.dumps(given), capture_output=True, text=True, env=os.environ | path)
    assert done.returncode == 0, done.stderr
    return SimpleNamespace(folder=folder, given=given, **json.loads(done.stdout.splitlines()[-1]))


@pytest.fixture(scope="session")
def load_module(real_tvm):
    """Loads a fixture or a module of drive_relax.py by its name. They share a worker, so TVM is imported once."""
    workers = WorkerPool()

    def load(name, **options):
        recorded = DATA / "relax" / name / "module.json"
        model = gl.load(recorded if recorded.exists() else real_tvm.folder / f"{name}.json", **options)
        unwrap(model).workers = workers
        return model

    return load
