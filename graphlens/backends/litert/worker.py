"""Drives LiteRT.

After a run, a loop body's memory holds its last iteration, and a branch that was not taken holds rubbish; both read
without an error. So only the graph that was invoked is ever read. The bodies of IF and WHILE are then invoked
themselves, step by step, and their values count if that leads to the results that the operator gave.
"""

from __future__ import annotations

import re
from contextlib import suppress
from functools import partial
from typing import Iterator

import ai_edge_litert
import numpy as np

from ...execution.job import Job, Refusal, try_each
from ...execution.protocol import Candidate
from ...graph.reach import reached
from ..tflite.program import Operator, Program, Subgraph
from ..tflite.results import ResultBuffer, one_line
from . import xnnpack
from .edited_model import EditedModel
from .options import Options
from .region import run_region
from .session import SubgraphSession, Values, load_as_it_is

_MAX_CALLS = 2000
_FAILURE = re.compile(r"Node number (\d+) \(.*?\) failed to (\w+)\.?")


class ReplayError(Exception):
    """The calls that an operator made to its subgraphs cannot be made again. The message says why."""


class Tracer:
    """Runs the main graph once, and then replays the bodies of its control operators to get their values."""

    def __init__(self, program: Program, model: EditedModel, job: Job) -> None:
        self._job, self._graphs, self._keep = job, program.graphs, program.keep
        self._results = ResultBuffer(program, job)
        self._model = model
        self._sessions: dict[int, SubgraphSession] = {}
        self._active = {0}
        self._calls = 0

    def run(self, feeds: Values) -> None:
        """Run the main graph and report its values, leaving out each operator that LiteRT cannot prepare."""
        while True:
            main = self._model.main
            try:
                session = SubgraphSession(self._model, main)
                session.feed(feeds)
                initial = list(self._current_values(session, main, main.variables))
                done = self._invoke(session, main)
                break
            except (RuntimeError, ValueError) as error:
                if not self._model.replace_unsupported(one_line(error)):
                    self._leave_out(error)
        for index, array in initial:
            self._results.value(main, index, array, "before the run")
        self._collect(session, main, done, "")
        self._read(session, main, main.variables, "after the run")
        self._results.send()
        for graph in self._graphs[1:]:
            self._job.skipped(graph.id, "this run did not enter its subgraph")

    def _leave_out(self, error: Exception) -> None:
        """Remove the operator that failed to prepare, with all that depends on it. Refuse any other error."""
        main, number = self._model.main, _failed_operator(error, "prepare")
        is_recursive = any(0 in self._called_by(graph.id) for graph in self._graphs)
        if number is None or is_recursive:  # A call of the pruned graph would give other values.
            raise Refusal(f"{one_line(error)}.") from error
        failed = main.operators[number]
        bodies = reached(failed.bodies, self._called_by)
        operators = [failed, *(inner for body in sorted(bodies) for inner in self._graphs[body].operators)]
        complaint = next(filter(None, (self._model.unsupported.get(each.code) for each in operators)), None)
        # LiteRT counts the operators of the pruned graph, so its number may not be the file's.
        message = complaint or one_line(_FAILURE.sub("", str(error))) or "it fails to prepare"
        reason = f"LiteRT cannot run {failed.title}: {message}"
        self._job.failed(failed.node, message)
        for operator in self._model.remove(failed):
            unwritten = [index for index in main.variables if index in operator.inputs]
            for index in (*operator.results, *unwritten):
                self._results.unavailable(main, index, reason)
            for body in operator.bodies:
                self._results.discard_graph(body, reason)

    def _invoke(self, session: SubgraphSession, main: Subgraph) -> list[Operator]:
        """Run the graph, and return the operators that ran to their end."""
        try:
            session.invoke()
        except RuntimeError as error:
            number = _failed_operator(error, "invoke")
            if number is None:  # An operator that follows a dynamic shape is prepared only now.
                raise
            failed = main.operators[number]
            reason = f"the run stopped at {failed.title}: {one_line(error)}"
            self._job.failed(failed.node, one_line(error))
            self._job.skipped(0, reason)
            for body in failed.bodies:
                self._results.discard_graph(body, reason)
            return main.operators[:number]
        return main.operators

    def _current_values(
        self, session: SubgraphSession, graph: Subgraph, indices: list[int]
    ) -> Iterator[tuple[int, np.ndarray]]:
        """The index and present value of those tensors that the run keeps and LiteRT gives."""
        for index in indices:
            if index in graph.tensors and graph.tensors[index][0] in self._keep:
                try:
                    yield index, session.read(index)
                except ValueError as error:
                    self._results.unavailable(graph, index, f"LiteRT does not give it ({one_line(error)})")

    def _read(self, session: SubgraphSession, graph: Subgraph, indices: list[int], context: str) -> None:
        for index, array in self._current_values(session, graph, indices):
            self._results.value(graph, index, array, context)

    def _collect(self, session: SubgraphSession, graph: Subgraph, operators: list[Operator], context: str) -> None:
        """Store the results of operators that have run, and the values inside their bodies."""
        for operator in operators:
            if not operator.bodies:
                self._read(session, graph, operator.results, context)
                continue
            # A control operator need not write the results that nothing reads.
            used = {*graph.outputs, *(index for other in graph.operators for index in other.inputs)}
            written = [index for index in operator.results if index in used]
            try:
                replayed = dict(zip(operator.outputs, self._replay(session, operator, context)))
                if not all(_same(replayed.get(index), session.read(index)) for index in written):
                    raise ReplayError("running it step by step gives another result")
            except (ReplayError, RuntimeError, ValueError) as error:
                reason = f"LiteRT keeps only the last call that {operator.title} made, and {one_line(error)}"
                for body in operator.bodies:
                    self._results.discard_graph(body, reason)
                for index in set(operator.outputs) - used:
                    self._results.unavailable(graph, index, "nothing reads it, so LiteRT need not write it")
                self._read(session, graph, written, context)
            else:
                for index in operator.results:
                    self._results.value(graph, index, replayed[index], context)

    def _replay(self, session: SubgraphSession, operator: Operator, context: str) -> list[np.ndarray]:
        """Make the calls of an IF or WHILE again, and return its results. Raises ReplayError if it cannot."""
        if operator.op not in ("IF", "WHILE"):
            raise ReplayError("only IF and WHILE can be run step by step")
        if not all(self._graphs[body].is_replayable for body in reached(operator.bodies, self._called_by)):
            raise ReplayError("a body with state, variant tensors, random or custom operators cannot be run again")
        if not operator.has_readable_arguments:
            raise ReplayError("its arguments are not known")
        state = [session.read(index) for index in operator.inputs]
        first, second = operator.bodies
        if operator.op == "IF":
            return self._call(first if state[0].item() else second, state[1:], context)
        iteration = 0
        while True:
            step = ", ".join(filter(None, [context, f"iteration {iteration}"]))
            if not self._call(first, state, step)[0].item():
                return state
            state, iteration = self._call(second, state, step), iteration + 1

    def _called_by(self, body: int) -> list[int]:
        return [inner for operator in self._graphs[body].operators for inner in operator.bodies]

    def _call(self, body: int, arguments: list[np.ndarray], context: str) -> list[np.ndarray]:
        """Run one body on these arguments, store its values, and return its outputs."""
        graph = self._graphs[body]
        self._calls += 1
        if self._calls > _MAX_CALLS:
            raise ReplayError(f"the run makes over {_MAX_CALLS:,} calls, too many to make again")
        if body in self._active:
            raise ReplayError("it calls itself")
        if body not in self._sessions:
            self._sessions[body] = SubgraphSession(self._model, graph)
        session, feeds = self._sessions[body], dict(zip(graph.inputs, arguments))
        session.feed(feeds)
        session.invoke()
        for index, array in feeds.items():
            self._results.value(graph, index, array, context)
        self._active.add(body)
        self._collect(session, graph, graph.operators, context)
        self._active.remove(body)
        return [session.read(index) for index in graph.outputs]


def _failed_operator(error: Exception, stage: str) -> int | None:
    """The place in its graph of the operator that failed, if it did so at this stage: "prepare" or "invoke"."""
    failures = _FAILURE.findall(str(error))  # The outermost operator is named last.
    return int(failures[-1][0]) if failures and failures[-1][1] == stage else None


def _same(a: np.ndarray | None, b: np.ndarray) -> bool:
    return a is not None and np.array_equal(a, b, equal_nan=a.dtype.kind in "fc")


def run(program: Program, options: Options, job: Job) -> None:
    """The worker's entry point."""
    name = f"LiteRT {ai_edge_litert.__version__}"
    job.identify(name)
    feeds = {index: job.feed(tensor) for index, tensor in program.feeds.items()}
    constants = {index: job.feed(tensor) for index, tensor in program.constants.items()}
    model = EditedModel(program, constants)
    if program.is_region:
        is_needed = options.delegate == "auto" and job.kept("needs XNNPACK", lambda: _needs_xnnpack(program))
        run_region(program, job, feeds, constants, xnnpack=is_needed or options.delegate == "xnnpack")
    elif options.delegate == "xnnpack":
        xnnpack.report(program, model, job, feeds, xnnpack.executed(model, feeds))
    elif options.delegate == "auto" and (delegated := _only_with_xnnpack(model, feeds)):
        job.identify(f"{name} with XNNPACK")
        job.note("LiteRT's own kernels cannot run this model, so it ran with the XNNPACK delegate.")
        xnnpack.report(program, model, job, feeds, delegated)
    else:
        Tracer(program, model, job).run(feeds)


def try_loading(candidates: list[Candidate], options: Options, job: Job) -> list[str | None]:
    """With "auto", a model loads if it does so with or without XNNPACK, as a run then takes whichever works."""
    messages = try_each(candidates, partial(load_as_it_is, xnnpack=options.delegate != "none"))
    if options.delegate != "auto":
        return messages
    plain = partial(load_as_it_is, xnnpack=False)
    return [message and try_each([model], plain)[0] for model, message in zip(candidates, messages)]


def _prepares(model: EditedModel, feeds: Values, xnnpack: bool) -> bool:
    try:
        SubgraphSession(model, model.main, xnnpack, keeps_all=False).feed(feeds)
    except (RuntimeError, ValueError):
        return False
    return True


def _only_with_xnnpack(model: EditedModel, feeds: Values) -> SubgraphSession | None:
    """The model after a run with XNNPACK, if that works and LiteRT's own kernels cannot be prepared."""
    with suppress(Refusal):
        return None if _prepares(model, feeds, xnnpack=False) else xnnpack.executed(model, feeds)
    return None


def _needs_xnnpack(program: Program) -> bool:
    """Whether the whole file runs only with XNNPACK. Its regions must then use it too, to get the same kernels."""
    whole = EditedModel(program._replace(is_edited=False), {})
    return not _prepares(whole, {}, xnnpack=False) and _prepares(whole, {}, xnnpack=True)
