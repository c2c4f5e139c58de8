"""Running some consecutive nodes, a part, as a model of their own."""

from __future__ import annotations

import random
from typing import Any, Callable, Dict, List, Protocol

from ...execution.job import Job
from ...formats.wire import encode
from .program import Instruction, Program
from .values import Value

Session = Callable[[Dict[str, Value]], List[Value]]
"""A model that a runtime has loaded. It takes inputs that are in memory, by name, and gives its outputs in order."""

_MAX_KEPT = 4096


class Loader(Protocol):
    """A runtime, as far as running parts goes."""

    title: str
    has_loops: bool
    """Whether its own Loop and Scan are to be trusted."""

    def load(self, model: bytes, *, seed: int = 0, limit_memory: bool = False) -> Session:
        """`seed` is for random operators. With `limit_memory`, a run that needs more than the budget should raise."""

    def has_operator(self, header: bytes, domain: str, op: str) -> bool:
        """Whether it would use an operator of its own in place of a model's function of this name."""


class Parts:
    """Makes the sessions of one run's parts. Those without random operators are kept for later runs."""

    def __init__(self, program: Program, loader: Loader, job: Job, kept: dict[Any, Session]) -> None:
        self._program, self._loader, self._job, self._kept = program, loader, job, kept
        self._random: dict[Any, Session] = {}
        self._codes = {name: code for code, *names in program.element_types for name in names}

    def run(
        self, header: bytes, nodes: list[Instruction], given: dict[str, Any], wanted: list[str]
    ) -> dict[str, Value]:
        """The `wanted` results of the nodes. `given` has a Value or a constant for all that they read."""
        if nodes and nodes[0].is_random:
            return dict(zip(wanted, self._run_random(header, nodes[0], given, wanted)))
        try:
            results = self._run(header, nodes, given, wanted, exact=False)
        except OSError:
            raise
        except Exception:
            if len(nodes) != 1:
                raise
            results = self._run(header, nodes, given, wanted, exact=True)  # Some operators need to know their sizes.
        return dict(zip(wanted, results))

    def value(self, header: bytes, held: Value | bytes) -> Value:
        """A constant as the runtime reads it."""
        return held if isinstance(held, Value) else self._run(header, [], {"constant": held}, ["constant"], False)[0]

    def _run(
        self, header: bytes, nodes: list[Instruction], given: dict[str, Any], wanted: list[str], exact: bool
    ) -> list[Value]:
        feeds = {wire: held for wire, held in given.items() if isinstance(held, Value)}
        ports = self._ports(feeds, "sizes" if exact else "rank")
        key = (*nodes, *wanted, ports, *(held for held in given.values() if isinstance(held, bytes)))
        session = self._kept.get(key)
        if session is None:
            # One node cannot be split, so it gets whatever memory it needs.
            session = self._loader.load(self._model(header, nodes, given, ports, wanted), limit_memory=len(nodes) > 1)
        results = session(self._in_memory(feeds))
        if len(self._kept) < _MAX_KEPT:
            self._kept[key] = session
        return results

    def _run_random(self, header: bytes, node: Instruction, given: dict[str, Any], wanted: list[str]) -> list[Value]:
        """A random operator's state lies in its session, so it has one for the whole run, whatever it is handed."""
        feeds = {wire: self.value(header, held) for wire, held in given.items()}
        if node not in self._random:
            model = self._model(header, [node], feeds, self._ports(feeds, "dtype"), wanted)
            seed = random.Random(f"{self._job.task.seed} {node.path}").getrandbits(31)
            self._random[node] = self._loader.load(model, seed=seed)
        return self._random[node](self._in_memory(feeds))

    def _in_memory(self, feeds: dict[str, Value]) -> dict[str, Value]:
        return {wire: each.in_memory(self._job.file) for wire, each in feeds.items()}

    def _model(
        self, header: bytes, nodes: list[Instruction], given: dict[str, Any], ports: bytes, wanted: list[str]
    ) -> bytes:
        copies = {wire: copy for node in nodes for wire, copy in node.float16_copies.items()}
        graph = [encode(2, "part"), ports, *(encode(1, node.proto) for node in nodes)]
        graph += [encode(5, held + encode(8, wire)) for wire, held in given.items() if isinstance(held, bytes)]
        graph += [encode(1, copies[wire][1]) for wire in wanted if wire in copies]
        graph += [encode(12, encode(1, copies[wire][0] if wire in copies else wire)) for wire in wanted]
        functions = self._program.functions if any(node.bodies for node in nodes) else b""
        return header + functions + encode(7, b"".join(graph))

    def _ports(self, feeds: dict[str, Value], detail: str) -> bytes:
        """A graph's inputs. Their types tell the "dtype" alone, the "rank" too, or all "sizes"."""
        return b"".join(encode(11, encode(1, w) + encode(2, self._type(feed, detail))) for w, feed in feeds.items())

    def _type(self, value: Value, detail: str) -> bytes:
        if value.container:
            return self._parsed_type(value.container.lower())
        dims = (encode(1, encode(1, size) if detail == "sizes" else b"") for size in value.shape or ())
        shape = b"" if detail == "dtype" else encode(2, b"".join(dims))
        return encode(1, encode(1, self._codes[value.dtype or ""]) + shape)

    def _parsed_type(self, text: str) -> bytes:
        kind, _, inner = text[:-1].partition("(")
        if kind == "map":
            key, _, value = inner.partition(",")
            return encode(5, encode(1, self._codes[key]) + encode(2, self._parsed_type(value)))
        if kind == "tensor":
            return encode(1, encode(1, self._codes[inner]))
        return encode({"seq": 4, "optional": 9}[kind], encode(1, self._parsed_type(inner)))
