"""Running a program in parts that fit the memory budget, and isolating the nodes that fail."""

from __future__ import annotations

from collections import ChainMap
from typing import Any, MutableMapping, NamedTuple

from ...execution.job import Job, Refusal
from ...formats.wire import encode
from .control import CONTROL_FLOW
from .parts import Loader, Parts, Session
from .program import Block, Instruction, Program
from .values import Held, Missing, Value

Wires = MutableMapping[str, Held]

_MAX_PART = 4096  # Creating a session takes more than linear time, and parts give progress to report.
_IN_A_CYCLE = Missing("it depends on a cycle in the graph")
_A_FLOAT = encode(2, 1) + encode(9, bytes(4))


class Context(NamedTuple):
    """Where in the calls and loops a block runs."""

    path: tuple[str, ...] = ()
    in_loop: bool = False

    def within(self, label: str, is_loop: bool = False) -> Context:
        return Context((*self.path, label), self.in_loop or is_loop)


class Interpreter:
    """One execution of a program. With `node_by_node`, each node is a part of its own."""

    def __init__(
        self, program: Program, loader: Loader, job: Job, sessions: dict[Any, Session], node_by_node: bool = False
    ) -> None:
        self.program, self.loader, self.job = program, loader, job
        self.parts = Parts(program, loader, job, sessions)
        self.inside_parts: dict[str, Value] = {}
        """The reported values that a node read without their leaving the runtime."""
        self.between_parts: set[str] = set()
        """The dtypes of the results that one part handed to another."""
        self._largest_part = 1 if node_by_node else _MAX_PART
        self._part_sizes: dict[Block, int] = {}
        # Half the budget for what a part computes, and half for what it reads from earlier parts.
        self._half_budget = half_budget(program)
        self._loop_disk_left = job.task.loop_disk
        self._cut_short: set[str] = set()

    def run(self) -> list[Held]:
        """Report the tensors to keep, and give the model's outputs."""
        program, job = self.program, self.job
        try:  # An empty model shows whether the versions are supported, without blaming a node.
            self.parts.value(program.main.header, _A_FLOAT)
        except Exception as error:
            raise Refusal(str(error)) from error
        wires: Wires = {**program.constants, **{wire: Missing(reason) for wire, reason in program.missing.items()}}
        wires.update(fed_values(program, job))
        outputs = self._run_block(program.main, wires, Context())
        for graph in program.function_graphs:
            job.skipped(graph, "its function was not called")
        return outputs

    def call(self, block: Block, arguments: list[Any], outer: Wires, context: Context) -> list[Held]:
        """The outputs of a subgraph or function. An argument of None leaves that input to its default."""
        wires: Wires = ChainMap({}, outer)
        for port, held in zip(block.inputs, arguments):
            if held is not None:
                typed = held.declared_as(port.container) if port.container and isinstance(held, Value) else held
                self._define(port.wire, typed, block, wires, context)
        return self._run_block(block, wires, context)

    def _run_block(self, block: Block, wires: Wires, context: Context) -> list[Held]:
        at = 0
        while at < len(block.instructions):
            if self._steps_through(block.instructions[at], block):
                self._control(block.instructions[at], block, wires, context)
                at += 1
            else:
                at = self._part(block, at, wires, context)
        return [wires.get(port.wire, Missing("it is a parameter that the call left out")) for port in block.outputs]

    def _steps_through(self, node: Instruction, block: Block) -> bool:
        if node.control == "call":
            return not self.loader.has_operator(block.header, node.domain, node.op)
        return bool(node.control)

    def _define(self, wire: str, held: Held, block: Block, wires: Wires, context: Context) -> None:
        wires[wire] = held
        kept = self.program.keep.get(wire)
        if isinstance(held, Missing):
            if kept:
                self.job.unavailable(kept.tensor, held.reason)
        elif kept and context.in_loop and self._loop_disk_left <= 0:
            self._stop_keeping(wire)
        elif kept:
            value = self.parts.value(block.header, held)
            self._loop_disk_left -= value.size if context.in_loop and value.location is None else 0
            self.job.stored(kept.tensor, value.store(self.job.file), ", ".join(context.path))
        elif isinstance(held, Value) and not context.in_loop:  # What a loop does not keep goes with its iteration.
            held.store(self.job.file)

    def _stop_keeping(self, wire: str) -> None:
        if wire not in self._cut_short:
            self._cut_short.add(wire)
            limit = f"the iterations of loops had filled their {self.job.task.loop_disk:,} bytes of disk"
            self.job.unavailable(self.program.keep[wire].tensor, f"it was not kept, as {limit}")
            self.job.note(f"Later iterations were not kept, as {limit}. Keep fewer tensors, or allow more disk.")

    def _control(self, node: Instruction, block: Block, wires: Wires, context: Context) -> None:
        arguments = [wires.get(wire, _IN_A_CYCLE) if wire else None for wire in node.arguments]
        results: list[Any]
        try:
            results = CONTROL_FLOW[node.control](self, node, block, arguments, wires, context)
        except Missing as missing:
            results = [missing] * len(node.writes)
        except (ValueError, IndexError, KeyError, TypeError) as error:
            results = [self._fail(node, error)] * len(node.writes)
        results += [Missing(f"the body of {node.title} has too few outputs")] * (len(node.writes) - len(results))
        for wire, held in zip(node.writes, results):
            if isinstance(held, Missing):
                for body in node.blocks.values():
                    self.job.skipped(body.graph, held.reason)
            if wire:
                self._define(wire, held, block, wires, context)

    def run_whole(self, node: Instruction, block: Block, wires: Wires) -> list[Any] | None:
        """The outputs of a loop that the runtime runs itself, or None if the worker has to step through it."""
        given = {wire: wires.get(wire, _IN_A_CYCLE) for wire in node.reads}
        is_ready = not any(isinstance(held, Missing) for held in given.values())
        if not (node.runs_whole and is_ready and self.loader.has_loops and self._largest_part > 1):
            return None
        try:
            results = self.parts.run(block.header, [node], given, list(filter(None, node.writes)))
        except OSError:
            raise
        except Exception:  # Stepping finds the node that fails.
            return None
        return [results.get(wire) for wire in node.writes]

    def _part(self, block: Block, start: int, wires: Wires, context: Context) -> int:
        """Try the next nodes as one session, and return where to go on.

        A failure, whether of a node or of the memory limit, halves the part until it works or one node is to blame.
        Nothing of a failed attempt is kept, so all values belong to one execution.
        """
        limit, keep = self._part_sizes.get(block, self._largest_part), self.program.keep
        nodes, given, end = self._gather(block, start, limit, wires, context)
        wanted = [w for node in nodes for w in node.writes if w in keep or block.last_read.get(w, -1) >= end]
        results: MutableMapping[str, Any]
        try:
            results = self.parts.run(block.header, nodes, given, wanted) if wanted else {}
        except OSError:
            raise
        except Exception as error:
            if len(nodes) > 1:
                self._part_sizes[block] = len(nodes) // 2
                return start
            results = dict.fromkeys(wanted, self._fail(nodes[0], error))
        for wire, held in results.items():
            self._define(wire, held, block, wires, context)
        computed = {wire: held for wire, held in results.items() if isinstance(held, Value)}
        self.inside_parts.update((w, computed[w]) for node in nodes for w in node.reads if w in computed and w in keep)
        handed_on = (w for w in computed if end <= block.last_read.get(w, -1) < len(block.instructions))
        self.between_parts.update(computed[wire].dtype or "" for wire in handed_on)
        for node in nodes:
            for graph in node.bodies:
                self.job.skipped(graph, self._why_hidden(node))
        if len(nodes) == limit and sum(held.size for held in computed.values()) < self._half_budget // 3:
            self._part_sizes[block] = min(limit * 2, self._largest_part)
        return end

    def _why_hidden(self, node: Instruction) -> str:
        if node.control == "call":
            return f"{self.loader.title} has an operator of this name, and runs that in place of the function"
        return f"{self.loader.title} does not show what happens inside {node.title}"

    def _gather(
        self, block: Block, start: int, limit: int, wires: Wires, context: Context
    ) -> tuple[list[Instruction], dict[str, Any], int]:
        """The nodes of the next part, what they read from outside it, and where it ends."""
        nodes: list[Instruction] = []
        given: dict[str, Any] = {}
        written: set[str] = set()
        at, fed = start, 0
        while at < len(block.instructions) and len(nodes) < limit:
            node = block.instructions[at]
            # A random operator runs alone, so that no failure of another node makes it run twice.
            if (node.control and self._steps_through(node, block)) or (
                nodes and (node.is_random or nodes[0].is_random)
            ):
                break
            reads = {w: wires.get(w, _IN_A_CYCLE) for w in node.reads if w not in written and w not in given}
            missing = next((held for held in reads.values() if isinstance(held, Missing)), None)
            if missing:
                for wire in filter(None, node.writes):
                    self._define(wire, missing, block, wires, context)
            else:
                fed += sum(held.size for held in reads.values() if isinstance(held, Value))
                if nodes and fed > self._half_budget:
                    break
                nodes.append(node)
                given.update(reads)
                written.update(node.writes)
            at += 1
        return nodes, given, at

    def _fail(self, node: Instruction, error: Exception) -> Missing:
        message = (str(error).strip() or type(error).__name__).rstrip(".")
        self.job.failed(node.path[-1], message)
        return Missing(f"{node.title} failed: {message}")


def half_budget(program: Program) -> int:
    return max(program.memory // 2, 1 << 16)


def fed_values(program: Program, job: Job) -> dict[str, Value]:
    """The inputs and overrides, by wire."""
    containers = {port.wire: port.container for port in program.main.inputs}
    feeds = job.task.feeds
    return {wire: Value(None, None, containers.get(wire), feeds[ref]) for wire, ref in program.feeds.items()}
