"""Drives onnxruntime."""

from __future__ import annotations

import json
import os
from collections import Counter
from functools import partial

import onnxruntime as ort

from ...execution.job import Job, seed_is_ignored
from ...execution.protocol import Computed, Report
from ...execution.second_execution import note_second_execution
from ..onnx.interpreter import Interpreter
from ..onnx.parts import Session
from ..onnx.program import Program
from ..onnx.single_session import SingleSessionInterpreter
from ..onnx.values import Held, Value
from ..onnx.whole import run_whole
from .blocked import has_blocked_nodes, with_plain_copies
from .float16 import run_unoptimized
from .kept_names import unconfirmed
from .loader import OrtLoader
from .optimized import optimized_program, report_lost
from .options import CPU, Options

_SAME_KERNELS, _OTHER_KERNELS = 1e-5, 1e-3
"""How far the outputs of a second execution may be from the first's."""
_ANOTHER_VALUE = "the optimiser kept its name, but the file's nodes do not confirm the value, so it may be another's"


def run(program: Program, options: Options, job: Job) -> None:
    job.identify(f"onnxruntime {ort.__version__}")
    loader = job.kept("loader", lambda: OrtLoader(program, options, program.weights_folder))
    interpret = partial(Interpreter, program, loader, sessions=job.kept("sessions", dict), node_by_node=options.strict)
    if program.is_region and options.rewrites_graph:
        optimizing = job.kept(
            "optimizing", lambda: OrtLoader(program, options, program.weights_folder, options.optimize)
        )
        SingleSessionInterpreter(program, loader, optimizing, job).run()
        return
    if program.is_random and options.provider_names != [CPU]:
        job.note(seed_is_ignored("any provider but the CPU's"))
    load = partial(_whole_session, program, options, loader, job)
    if options.strict:
        interpret(job).run()
    elif not options.rewrites_graph:
        run_unoptimized(program, job, interpret, load)
    elif options.provider_names == [CPU]:
        run_whole(program, job, load, partial(_inspect_optimized, program, options, loader), _SAME_KERNELS)
    else:  # Other providers compile groups of nodes, which onnxruntime cannot write out.
        note_second_execution(job, run_whole(program, job, load, lambda job: interpret(job).run(), _OTHER_KERNELS))


def _whole_session(program: Program, options: Options, loader: OrtLoader, job: Job) -> Session:
    def load() -> Session:
        assert program.whole
        settings = loader.settings(options.optimize)
        settings.enable_profiling = options.provider_names != [CPU]
        ort.set_seed(job.seed)
        return _WholeSession(loader, loader.session(program.whole, settings), options, settings.enable_profiling)

    # The state of a random operator must not pass to the next run.
    session = load() if program.is_random else job.kept("whole", load)
    return partial(session, job=job)  # type: ignore[call-arg]


class _WholeSession:
    """The session of a model in one piece. Its first run is profiled, to learn which provider took each node."""

    def __init__(self, loader: OrtLoader, session: ort.InferenceSession, options: Options, is_profiled: bool) -> None:
        self._loader, self._session, self._options, self._is_profiled = loader, session, options, is_profiled
        self._on_cpu: dict[str, str] = {}

    def __call__(self, feeds: dict[str, Value], job: Job | None = None) -> list[Value]:
        results = self._loader.run(self._session, feeds)
        if self._is_profiled:
            self._is_profiled = False
            with open(self._session.end_profiling(), encoding="utf-8") as stream:
                events = [event for event in json.load(stream) if event.get("args", {}).get("provider") == CPU]
            self._on_cpu = {event["name"].rpartition("_kernel_time")[0]: event["args"]["op_name"] for event in events}
        if job and self._on_cpu and self._options.provider_names[0] != CPU:
            ops = ", ".join(f"{count} {op}" for op, count in Counter(self._on_cpu.values()).most_common(8))
            names = ", ".join(map(repr, list(self._on_cpu)[:3])) + ", ..." * (len(self._on_cpu) > 3)
            job.note(f"Nodes that fell back from {self._options.provider_names[0]} to the CPU: {ops} ({names}).")
        return results


def _inspect_optimized(program: Program, options: Options, loader: OrtLoader, job: Job) -> list[Held]:
    """Have the optimised graph written out, and run that as it is."""
    assert program.whole
    optimized = optimized_program(program, loader.optimized(program.whole))
    if has_blocked_nodes(optimized):
        plain = optimized_program(program, loader.optimized(program.whole, "extended"))
        optimized = with_plain_copies(optimized, plain)
    report_lost(program, optimized, job)
    reports: list[Report] = []
    parts = OrtLoader(optimized, options, os.getcwd())
    outputs = Interpreter(optimized, parts, job.reporting_to(reports.append), {}).run()
    names = {kept.tensor: name for name, kept in program.keep.items()}
    computed = {report.tensor: report.location for report in reports if isinstance(report, Computed)}
    values = {names[tensor]: Value(None, location=location) for tensor, location in computed.items()}
    values.update((port.name, held) for port, held in zip(program.main.outputs, outputs) if isinstance(held, Value))
    written = {name for node in program.main.instructions for name in node.writes}
    values = {name: value for name, value in values.items() if name in written}
    doubted = unconfirmed(program, values, loader, job, job.kept("sessions", dict))
    for report in reports:
        if isinstance(report, Computed) and names[report.tensor] in doubted:
            job.unavailable(report.tensor, _ANOTHER_VALUE)
        else:
            job.send(report)
    return outputs
