"""Running a program in parts that fit the memory budget, and isolating the nodes that fail."""

from __future__ import annotations

import sys
from collections import ChainMap
from typing import Any, Container, MutableMapping, NamedTuple

from ...execution.job import Job, Refusal
from ...formats.wire import encode
from .control import CONTROL_FLOW
from .feeds import InnerFeeds, fed_values
from .parts import Loader, Parts, Session
from .program import Block, Instruction, Program
from .values import Held, Missing, Value

Scope = MutableMapping[str, Held]

_MAX_PART = 4096  # Creating a session takes more than linear time, and parts give progress to report.
_IN_A_CYCLE = Missing("it depends on a cycle in the graph")
_A_FLOAT = encode(2, 1) + encode(9, bytes(4))


class Context(NamedTuple):
    """Where in the calls and loops a block runs."""

    path: tuple[str, ...] = ()
    in_loop: bool = False
    outer_values: int = 0
    """The most values that a tensor of an enclosing graph or function was given."""

    def within(self, label: str, is_loop: bool = False) -> Context:
        return self._replace(path=(*self.path, label), in_loop=self.in_loop or is_loop)


class Interpreter:
    """One execution of a program. With `node_by_node`, each node is a part of its own."""

    def __init__(
        self, program: Program, loader: Loader, job: Job, sessions: dict[Any, Session], node_by_node: bool = False
    ) -> None:
        self.program, self.loader, self.job = program, loader, job
        self.parts = Parts(program, loader, job, sessions)
        self.inner_feeds = InnerFeeds(program, job)
        self.inside_parts: dict[str, Value] = {}
        """The reported values that a node read without their leaving the runtime."""
        self.between_parts: set[str] = set()
        """The dtypes of the results that one part handed to another."""
        self.part_ends: Container[str] = ()
        """The tensors that `define` must see before any node reads them."""
        # Where a part ends, float16 is rounded, so such a model is split only to fit the memory.
        has_float16 = any(node.float16_copies for node in program.main.instructions)
        self._largest_part = 1 if node_by_node else sys.maxsize if has_float16 else _MAX_PART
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
        scope: Scope = {**program.constants, **{name: Missing(reason) for name, reason in program.missing.items()}}
        scope.update(fed_values(program, job))
        outputs = self._run_block(program.main, scope, Context())
        for graph in program.function_graphs:
            job.skipped(graph, "its function was not called")
        return outputs

    def call(self, block: Block, arguments: list[Any], outer: Scope, context: Context) -> list[Held]:
        """The outputs of a subgraph or function. An argument of None leaves that input to its default."""
        scope: Scope = ChainMap(self.inner_feeds.take(block), outer)
        context = context._replace(outer_values=max(context.outer_values, self.inner_feeds.count(block.fed)))
        for port, held in zip(block.inputs, arguments):
            if held is not None:
                typed = held.declared_as(port.container) if port.container and isinstance(held, Value) else held
                self.define(port.name, typed, block, scope, context)
        return self._run_block(block, scope, context)

    def _run_block(self, block: Block, scope: Scope, context: Context) -> list[Held]:
        self.run_nodes(block, scope, context)
        return [scope.get(port.name, Missing("it is a parameter that the call left out")) for port in block.outputs]

    def run_nodes(self, block: Block, scope: Scope, context: Context) -> None:
        at = 0
        while at < len(block.instructions):
            if self.steps_through(block.instructions[at], block):
                self.step_through(block.instructions[at], block, scope, context)
                at += 1
            else:
                at = self._part(block, at, scope, context)

    def steps_through(self, node: Instruction, block: Block) -> bool:
        if node.control == "call":
            return not self.loader.has_operator(block.header, node.domain, node.op)
        return bool(node.control)

    def define(self, name: str, held: Held, block: Block, scope: Scope, context: Context) -> None:
        scope[name] = held
        kept = self.program.keep.get(name)
        if isinstance(held, Missing):
            if kept:
                self.job.unavailable(kept.tensor, held.reason)
        elif kept and context.in_loop and self._loop_disk_left <= 0:
            self._stop_keeping(name)
        elif kept:
            value = self.parts.value(block.header, held)
            self._loop_disk_left -= value.size if context.in_loop and value.location is None else 0
            self.job.stored(kept.tensor, value.store(self.job.file), ", ".join(context.path))
        elif isinstance(held, Value) and not context.in_loop:  # What a loop does not keep goes with its iteration.
            held.store(self.job.file)

    def _stop_keeping(self, name: str) -> None:
        if name not in self._cut_short:
            self._cut_short.add(name)
            limit = f"the iterations of loops had filled their {self.job.task.loop_disk:,} bytes of disk"
            self.job.unavailable(self.program.keep[name].tensor, f"it was not kept, as {limit}")
            self.job.note(f"Later iterations were not kept, as {limit}. Keep fewer tensors, or allow more disk.")

    def step_through(self, node: Instruction, block: Block, scope: Scope, context: Context) -> None:
        arguments = [scope.get(name, _IN_A_CYCLE) if name else None for name in node.arguments]
        results: list[Any]
        try:
            results = CONTROL_FLOW[node.control](self, node, block, arguments, scope, context)
        except Missing as missing:
            results = [missing] * len(node.writes)
        except (ValueError, IndexError, KeyError, TypeError) as error:
            results = [self.fail(node, error)] * len(node.writes)
        results += [Missing(f"the body of {node.title} has too few outputs")] * (len(node.writes) - len(results))
        for name, held in zip(node.writes, results):
            if isinstance(held, Missing):
                for body in node.blocks.values():
                    self.job.skipped(body.graph, held.reason)
            if name:
                self.define(name, held, block, scope, context)

    def run_whole(self, node: Instruction, block: Block, scope: Scope) -> list[Any] | None:
        """The outputs of a loop that the runtime runs itself, or None if the worker has to step through it."""
        given = {name: scope.get(name, _IN_A_CYCLE) for name in node.reads}
        is_ready = not any(isinstance(held, Missing) for held in given.values())
        if node.is_watched or node.is_random or not (is_ready and self.loader.has_loops and self._largest_part > 1):
            return None
        try:
            results = self.parts.run(block.header, [node], given, list(filter(None, node.writes)))
        except OSError:
            raise
        except Exception:  # Stepping finds the node that fails.
            return None
        return [results.get(name) for name in node.writes]

    def _part(self, block: Block, start: int, scope: Scope, context: Context) -> int:
        """Try the next nodes as one session, and return where to go on.

        A failure, whether of a node or of the memory limit, halves the part until it works or one node is to blame.
        Nothing of a failed attempt is kept, so all values belong to one execution.
        """
        limit, keep = self._part_sizes.get(block, self._largest_part), self.program.keep
        nodes, given, end = self._gather(block, start, limit, scope, context)
        wanted = [
            w
            for node in nodes
            for w in node.writes
            if w in keep or w in self.part_ends or block.last_read.get(w, -1) >= end
        ]
        results: MutableMapping[str, Any]
        try:
            results = self.parts.run(block.header, nodes, given, wanted) if wanted else {}
        except OSError:
            raise
        except Exception as error:
            if len(nodes) > 1:
                self._part_sizes[block] = len(nodes) // 2
                return start
            results = dict.fromkeys(wanted, self.fail(nodes[0], error))
        for name, held in results.items():
            self.define(name, held, block, scope, context)
        computed = {name: held for name, held in results.items() if isinstance(held, Value)}
        self.inside_parts.update((w, computed[w]) for node in nodes for w in node.reads if w in computed and w in keep)
        handed_on = (
            w for w in computed if end <= block.last_read.get(w, -1) < len(block.instructions) + bool(block.graph)
        )
        self.between_parts.update(computed[name].dtype or "" for name in handed_on)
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
        self, block: Block, start: int, limit: int, scope: Scope, context: Context
    ) -> tuple[list[Instruction], dict[str, Any], int]:
        """The nodes of the next part, what they read from outside it, and where it ends."""
        nodes: list[Instruction] = []
        given: dict[str, Any] = {}
        known: set[str] = set()
        at, fed = start, 0
        while at < len(block.instructions) and len(nodes) < limit:
            node = block.instructions[at]
            # A random operator runs alone, so that no failure of another node makes it run twice.
            if (node.control and self.steps_through(node, block)) or (nodes and (node.is_random or nodes[0].is_random)):
                break
            if (reads := self._reads(node, known, block, scope, context)) is not None:
                fed += sum(held.size for held in reads.values() if isinstance(held, Value))
                if nodes and fed > self._half_budget:
                    break
                nodes.append(node)
                given.update(reads)
                known.update(reads, node.writes)
            at += 1
            if self.part_ends and any(name in self.part_ends for name in node.writes):
                break
        return nodes, given, at

    def runnable(
        self, nodes: list[Instruction], block: Block, scope: Scope, context: Context
    ) -> tuple[list[Instruction], dict[str, Any]]:
        """Those of the nodes whose inputs are not missing, and what they read from outside."""
        kept: list[Instruction] = []
        given: dict[str, Any] = {}
        written: set[str] = set()
        for node in nodes:
            if (reads := self._reads(node, written, block, scope, context)) is not None:
                kept.append(node)
                given.update(reads)
                written.update(node.writes)
        return kept, given

    def _reads(
        self, node: Instruction, known: Container[str], block: Block, scope: Scope, context: Context
    ) -> dict[str, Any] | None:
        """What a node reads beyond `known`. If any of it is missing, so are the node's outputs, and this gives None."""
        reads = {name: scope.get(name, _IN_A_CYCLE) for name in node.reads if name not in known}
        missing = next((held for held in reads.values() if isinstance(held, Missing)), None)
        if missing is None:
            return reads
        for name in filter(None, node.writes):
            self.define(name, missing, block, scope, context)
        return None

    def fail(self, node: Instruction, error: Exception) -> Missing:
        message = (str(error).strip() or type(error).__name__).rstrip(".")
        self.job.failed(node.path[-1], message)
        return Missing(f"{node.title} failed: {message}")


def half_budget(program: Program) -> int:
    return max(program.memory // 2, 1 << 16)
