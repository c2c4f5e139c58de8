"""Running some consecutive nodes, a part, as a model of their own."""

from __future__ import annotations

import random
from typing import Any, Callable, Dict, List, Protocol, Sequence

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
        self._symbols: dict[str, int] = {}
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

    def run_as_declared(
        self, header: bytes, nodes: list[Instruction], given: dict[str, Any], wanted: list[str]
    ) -> dict[str, Value]:
        """As `run`, for a loader that optimises: the nodes stand in the session as they do in the model.

        An optimiser goes by declared sizes, so each input has those that its value bears out.
        """
        feeds = {name: held for name, held in given.items() if isinstance(held, Value)}
        ports = b"".join(_port(name, self._type(feed, self._declared(name, feed))) for name, feed in feeds.items())
        key = (*nodes, *wanted, ports, *(held for held in given.values() if isinstance(held, bytes)))
        if (session := self._kept.get(key)) is None:
            model = self._model(header, nodes, given, ports, wanted, copies_float16=False)
            session = self._loader.load(model, seed=self._job.seed)
        if len(self._kept) < _MAX_KEPT and not any(node.is_random for node in nodes):
            self._kept[key] = session
        return dict(zip(wanted, session(self._in_memory(feeds))))

    def _declared(self, name: str, value: Value) -> list[int | str | None]:
        sizes, feed = value.shape or [], self._program.feeds.get(name)
        shape = feed.shape if feed and feed.shape and len(feed.shape) == len(sizes) else [None] * len(sizes)
        return [dim if dim == size or self._is_symbol_of(dim, size) else None for dim, size in zip(shape, sizes)]

    def _is_symbol_of(self, dim: int | str | None, size: int) -> bool:
        return isinstance(dim, str) and self._symbols.setdefault(dim, size) == size

    def value(self, header: bytes, held: Value | bytes) -> Value:
        """A constant as the runtime reads it."""
        return held if isinstance(held, Value) else self._run(header, [], {"constant": held}, ["constant"], False)[0]

    def _run(
        self, header: bytes, nodes: list[Instruction], given: dict[str, Any], wanted: list[str], exact: bool
    ) -> list[Value]:
        feeds = {name: held for name, held in given.items() if isinstance(held, Value)}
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
        feeds = {name: self.value(header, held) for name, held in given.items()}
        if node not in self._random:
            model = self._model(header, [node], feeds, self._ports(feeds, "dtype"), wanted)
            seed = random.Random(f"{self._job.task.seed} {node.path}").getrandbits(31)
            self._random[node] = self._loader.load(model, seed=seed)
        return self._random[node](self._in_memory(feeds))

    def _in_memory(self, feeds: dict[str, Value]) -> dict[str, Value]:
        return {name: each.in_memory(self._job.file) for name, each in feeds.items()}

    def _model(
        self,
        header: bytes,
        nodes: list[Instruction],
        given: dict[str, Any],
        ports: bytes,
        wanted: list[str],
        copies_float16: bool = True,
    ) -> bytes:
        copies = {name: copy for node in nodes for name, copy in node.float16_copies.items() if copies_float16}
        graph = [encode(2, "part"), ports, *(encode(1, node.proto) for node in nodes)]
        graph += [encode(5, held + encode(8, name)) for name, held in given.items() if isinstance(held, bytes)]
        graph += [encode(1, copies[name][1]) for name in wanted if name in copies]
        graph += [encode(12, encode(1, copies[name][0] if name in copies else name)) for name in wanted]
        functions = self._program.functions if any(node.bodies for node in nodes) else b""
        return header + functions + encode(7, b"".join(graph))

    def _ports(self, feeds: dict[str, Value], detail: str) -> bytes:
        """A graph's inputs. Their types tell the "dtype" alone, the "rank" too, or all "sizes"."""
        ports = []
        for name, feed in feeds.items():
            dims = {"dtype": None, "rank": [None] * len(feed.shape or ()), "sizes": feed.shape or []}[detail]
            ports.append(_port(name, self._type(feed, dims)))
        return b"".join(ports)

    def _type(self, value: Value, dims: Sequence[int | str | None] | None) -> bytes:
        if value.container:
            return self._parsed_type(value.container.lower())
        axes = (encode(1, b"" if dim is None else encode(2 if isinstance(dim, str) else 1, dim)) for dim in dims or ())
        shape = b"" if dims is None else encode(2, b"".join(axes))
        return encode(1, encode(1, self._codes[value.dtype or ""]) + shape)

    def _parsed_type(self, text: str) -> bytes:
        kind, _, inner = text[:-1].partition("(")
        if kind == "map":
            key, _, value = inner.partition(",")
            return encode(5, encode(1, self._codes[key]) + encode(2, self._parsed_type(value)))
        if kind == "tensor":
            return encode(1, encode(1, self._codes[inner]))
        return encode({"seq": 4, "optional": 9}[kind], encode(1, self._parsed_type(inner)))


def _port(name: str, type: bytes) -> bytes:
    return encode(11, encode(1, name) + encode(2, type))
