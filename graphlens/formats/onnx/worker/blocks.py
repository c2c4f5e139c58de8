"""Running a block of the brief in parts that fit the memory budget, and isolating the nodes that fail."""

from __future__ import annotations

from collections import ChainMap
from typing import Any, Dict, MutableMapping, NamedTuple

import onnxruntime

from ....values.job import Job, Refusal
from ....values.spool import Record, size_of
from ...wire import encode
from .control import CONTROL_FLOW, Missing
from .session import Sessions, Step

Block = Dict[str, Any]
Values = MutableMapping[str, Any]

_MAX_PART = 4096  # Creating a session takes more than linear time, and parts give progress to report.
_IN_A_CYCLE = Missing("it depends on a cycle in the graph")


class Place(NamedTuple):
    """Where in the calls and loops a block runs."""

    path: tuple[str, ...] = ()
    repeats: bool = False

    def within(self, label: str, repeats: bool = False) -> Place:
        return Place((*self.path, label), self.repeats or repeats)


def work(job: Job) -> None:
    brief, runner = job.brief, Runner(job)
    job.runtime(f"onnxruntime {onnxruntime.__version__}")
    main = brief["main"]
    try:  # An empty model shows whether the versions are supported, without blaming a node.
        runner.sessions.run(main["header"], [], {"probe": encode(2, 1) + encode(9, bytes(4))}, ["probe"])
    except Exception as error:
        raise Refusal(str(error)) from error
    values = {**brief["constants"], **{wire: Missing(reason) for wire, reason in brief["missing"].items()}}
    runner.run(main, [brief["feeds"].get(wire) for wire in main["inputs"]], values, Place())
    for graph in brief["never_called"]:
        job.skipped(graph, "its function was not called")


class Runner:
    def __init__(self, job: Job) -> None:
        self.job = job
        # Half the budget for what a part computes, and half for what it reads from earlier parts.
        self._half_budget = max(job.brief["memory"] // 2, 1 << 16)
        self.sessions = Sessions(job, self._half_budget)

    def run(self, block: Block, arguments: list[Any], outer: Values, place: Place) -> list[Any]:
        """The block's outputs. An argument of None leaves that input to its default."""
        values: Values = ChainMap({}, outer)
        for position, (wire, held) in enumerate(zip(block["inputs"], arguments)):
            if held is not None:
                declared = block["input_types"][position] if block["input_types"] else "tensor"
                if isinstance(held, dict) and not declared.startswith("tensor"):
                    held = {**held, "type": declared}
                self._define(wire, held, block, values, place)
        steps, at = block["steps"], 0
        while at < len(steps):
            if "control" in steps[at]:
                self._control(steps[at], block, values, place)
                at += 1
            else:
                at = self._part(block, at, values, place)
        return [values.get(wire, Missing("it is a parameter that the call left out")) for wire in block["outputs"]]

    def record(self, held: Any, block: Block) -> Record:
        """A value in the spool, also for a constant."""
        if isinstance(held, dict):
            return held
        return self.sessions.run(block["header"], [], {"constant": held}, ["constant"])["constant"]

    def _define(self, wire: str, held: Any, block: Block, values: Values, place: Place) -> None:
        values[wire] = held
        ref = self.job.brief["keep"].get(wire)
        if ref and isinstance(held, Missing):
            self.job.unavailable(ref, held.reason)
        elif ref:
            self.job.stored(ref, self.record(held, block), ", ".join(place.path))

    def _control(self, step: Step, block: Block, values: Values, place: Place) -> None:
        arguments = [values.get(wire, _IN_A_CYCLE) if wire else None for wire in step["args"]]
        try:
            results = CONTROL_FLOW[step["control"]](self, step, block, arguments, values, place)
        except Missing as missing:
            results = [missing] * len(step["writes"])
        except (ValueError, IndexError, KeyError, TypeError) as error:
            results = [self._fail(step, error)] * len(step["writes"])
        results += [Missing(f"the body of {step['title']} has too few outputs")] * (len(step["writes"]) - len(results))
        for wire, held in zip(step["writes"], results):
            if isinstance(held, Missing):
                for body in step.get("blocks", {}).values():
                    self.job.skipped(body["graph"], held.reason)
            if wire:
                self._define(wire, held, block, values, place)

    def _part(self, block: Block, start: int, values: Values, place: Place) -> int:
        """Try the next steps as one session, and return where to go on.

        A failure, whether of a node or of the memory limit, halves the part until it works or one node is to blame.
        Nothing of a failed attempt is kept, so all values belong to one execution.
        """
        limit = block.get("limit", _MAX_PART)
        steps, given, end = self._gather(block, start, limit, values, place)
        if "last_read" not in block:
            block["last_read"] = {wire: at for at, step in enumerate(block["steps"]) for wire in step["reads"]}
            block["last_read"].update(dict.fromkeys(block["outputs"], len(block["steps"])))
        keep, last_read = self.job.brief["keep"], block["last_read"]
        wanted = [w for step in steps for w in step["writes"] if w in keep or last_read.get(w, -1) >= end]
        try:
            results: Values = self.sessions.run(block["header"], steps, given, wanted, place.repeats) if wanted else {}
        except OSError:
            raise
        except Exception as error:
            if len(steps) > 1:
                block["limit"] = len(steps) // 2
                return start
            results = dict.fromkeys(wanted, self._fail(steps[0], error))
        for wire, held in results.items():
            self._define(wire, held, block, values, place)
        for step in steps:
            for graph in step["hides"]:
                self.job.skipped(graph, f"onnxruntime does not show what happens inside {step['title']}")
        computed = sum(size_of(held) for held in results.values() if isinstance(held, dict))
        if len(steps) == limit and computed < self._half_budget // 3:
            block["limit"] = min(limit * 2, _MAX_PART)
        return end

    def _gather(
        self, block: Block, start: int, limit: int, values: Values, place: Place
    ) -> tuple[list[Step], dict[str, Any], int]:
        """The steps of the next part, what they read from outside it, and where it ends."""
        steps: list[Step] = []
        given: dict[str, Any] = {}
        written: set[str] = set()
        at, fed = start, 0
        while at < len(block["steps"]) and len(steps) < limit:
            step = block["steps"][at]
            # A random operator runs alone, so that no failure of another node makes it run twice.
            if "control" in step or (steps and (step["alone"] or steps[0]["alone"])):
                break
            reads = {w: values.get(w, _IN_A_CYCLE) for w in step["reads"] if w not in written and w not in given}
            missing = next((held for held in reads.values() if isinstance(held, Missing)), None)
            if missing:
                for wire in filter(None, step["writes"]):
                    self._define(wire, missing, block, values, place)
            else:
                fed += sum(size_of(held) for held in reads.values() if isinstance(held, dict))
                if steps and fed > self._half_budget:
                    break
                steps.append(step)
                given.update(reads)
                written.update(step["writes"])
            at += 1
        return steps, given, at

    def _fail(self, step: Step, error: Exception) -> Missing:
        message = str(error).strip().rstrip(".")
        self.job.failed(step["node"], message)
        return Missing(f"{step['title']} failed: {message}")
