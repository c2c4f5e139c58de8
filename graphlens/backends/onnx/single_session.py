"""Replaying a region under a runtime that optimises: as one session, which exposes only the region's boundary."""

from __future__ import annotations

import dataclasses
from typing import Any

from ...execution.job import Job
from ...execution.protocol import Failed, Report
from .interpreter import Context, Interpreter, Scope
from .parts import Loader, Parts
from .program import Block, Instruction, Port, Program
from .values import Missing


class SingleSessionInterpreter(Interpreter):
    """Splits a block only at a node with a given or kept tensor inside, and to isolate a failure.

    The `optimizing` loader makes the sessions. The plain one serves to find the node that fails.
    """

    def __init__(self, program: Program, plain: Loader, optimizing: Loader, job: Job) -> None:
        super().__init__(program, plain, job, job.kept("sessions", dict))
        self._optimizing = Parts(program, optimizing, job, job.kept("optimized sessions", dict))

    def run_nodes(self, block: Block, scope: Scope, context: Context) -> None:
        # A node waits until it is needed, so that it shares a session with the readers that it may be fused with.
        waiting: list[Instruction] = []
        for at, node in enumerate(block.instructions):
            if node.is_watched and self.steps_through(node, block):
                due = _ancestors(waiting, node.reads)
                waiting = [each for each in waiting if each not in due]
                self._run_together(list(due), waiting, at, block, scope, context)
                self.step_through(node, block, scope, context)
            else:
                waiting.append(node)
        self._run_together(waiting, [], len(block.instructions), block, scope, context)

    def _run_together(
        self,
        nodes: list[Instruction],
        waiting: list[Instruction],
        at: int,
        block: Block,
        scope: Scope,
        context: Context,
    ) -> None:
        """Run the nodes, and define what is kept, or read by a `waiting` node or from place `at` on."""
        nodes, given = self.runnable(nodes, block, scope, context)
        awaited, keep = {name for node in waiting for name in node.reads}, self.program.keep
        written = (name for node in nodes for name in node.writes)
        wanted = [name for name in written if name in keep or name in awaited or block.last_read.get(name, -1) >= at]
        for name, held in self._results(nodes, given, wanted, block).items():
            self.define(name, held, block, scope, context)

    def _results(
        self, nodes: list[Instruction], given: dict[str, Any], wanted: list[str], block: Block
    ) -> dict[str, Any]:
        """On a failure the outputs are halved, not the nodes, so that each still gets its own fused kernels."""
        if not wanted:
            return {}
        nodes = list(_ancestors(nodes, wanted))
        given = {name: given[name] for node in nodes for name in node.reads if name in given}
        try:
            return self._optimizing.run_as_declared(block.header, nodes, given, wanted)
        except OSError:
            raise
        except Exception as error:
            if len(wanted) == 1:
                alone = Block(block.graph, block.header, [], [Port(wanted[0])], nodes)
                return {wanted[0]: self._blame(alone, given, error)}
        halves = wanted[: len(wanted) // 2], wanted[len(wanted) // 2 :]
        return {name: held for half in halves for name, held in self._results(nodes, given, half, block).items()}

    def _blame(self, block: Block, given: dict[str, Any], error: Exception) -> Missing:
        """Report the node that also fails without the optimiser or, if none does, the last one."""
        reports: list[Report] = []
        unwatched = dataclasses.replace(self.program, keep={})
        plain = Interpreter(unwatched, self.loader, self.job.reporting_to(reports.append), {}, node_by_node=True)
        plain.run_nodes(block, scope := dict(given), Context(in_loop=True))
        for report in reports:
            if isinstance(report, Failed):
                self.job.send(report)
        missing = next((held for held in scope.values() if isinstance(held, Missing)), None)
        why = f"the nodes that lead up to it run unoptimised, but not optimised: {error}"
        return missing or self.fail(block.instructions[-1], RuntimeError(why))


def _ancestors(nodes: list[Instruction], names: list[str]) -> dict[Instruction, None]:
    """Those of the nodes that `names` depend on, in order."""
    needed, found = set(names), []
    for node in reversed(nodes):
        if not needed.isdisjoint(filter(None, node.writes)):
            found.append(node)
            needed.update(node.reads)
    return dict.fromkeys(reversed(found))
