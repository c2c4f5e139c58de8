"""The worker that runs the code of a remedy, which calls onnxruntime's quantisers. graphlens wrote that code."""

from __future__ import annotations

import logging
import os
import tempfile

import numpy as np

from ...execution.job import Job, Refusal
from .options import Options, Script


class _Reader:
    """A CalibrationDataReader, which is any object with this method."""

    def __init__(self, script: Script) -> None:
        self._samples = iter(script.samples)

    def get_next(self) -> dict[str, np.ndarray] | None:
        files = next(self._samples, None)
        return None if files is None else {name: np.load(path) for name, path in files.items()}


def run(script: Script, options: Options, job: Job) -> None:
    logging.disable(logging.WARNING)  # The quantisers log every node.
    os.chdir(script.folder)
    tempfile.tempdir = script.folder  # Their temporary copies of the model go with the folder, even after a kill.
    try:
        exec(script.code, {"reader": _Reader(script)})
    except Exception as error:
        raise Refusal(f"{type(error).__name__}: {error}".strip()) from error
    finally:
        tempfile.tempdir = None
        logging.disable(logging.NOTSET)
