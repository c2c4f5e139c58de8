"""The search box."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ...graph.messages import names_in, undefined_outputs_in, unnamed_in
from ...graph.records import TensorId
from ...graph.search import Search
from ...graph.text import parse_ref
from ..controller import Controller, ExplorerPanel
from ..navigation.former_names import FormerName, FormerNames
from ..tabs.listing import TableTab
from ..tabs.problems import ProblemsTab

INDEXED_AT_ONCE = 30_000
"""A model with more nodes is searched by names and operators alone, until the rest is indexed in the background."""

_SHOWN = 30


class _Results(NamedTuple):
    """What a text leads to. `findings` are places in the list of problems."""

    heading: str = ""
    refs: tuple[TensorId, ...] = ()
    findings: tuple[int, ...] = ()
    is_by_words: bool = False
    former: tuple[FormerName, ...] = ()


class Picker(ExplorerPanel):
    """Finds tensors by name, by a few words, or by a pasted error message that mentions them."""

    _former: FormerNames | None

    def __init__(self, controller: Controller, problems: ProblemsTab, table: TableTab) -> None:
        super().__init__(
            controller,
            "picker",
            search=self._list,
            submit=self._submit,
            pick=lambda ref: self._pick(parse_ref(ref)),
            former=lambda ref: self._pick_former(parse_ref(ref)),
            finding=lambda number: self._open_finding(int(number)),
            table=lambda _: self._open_table(),
        )
        self._problems, self._table = problems, table
        self._index()

    def load(self) -> None:
        if self.controller.search is not self.search:
            self._index()
        elif not self._former and (alignment := self.controller.state.alignment):  # It came after the first picture.
            self._former = FormerNames(alignment.matching)

    def _index(self) -> None:
        """Search the controller's present model from here on."""
        self._network, self.search = self.controller.state.network, self.controller.search
        is_large = len(self._network.nodes) > INDEXED_AT_ONCE
        self.quick_search = Search(self._network, origins=False) if is_large else self.search
        """What the box uses, so that typing does not wait for the whole index."""
        alignment = self.controller.state.alignment
        self._former = FormerNames(alignment.matching) if alignment else None
        self._list("")

    def show_index(self) -> None:
        """Use the whole index, now that it is built, and complete the list that is open."""
        if self.quick_search is not self.search:
            self.quick_search = self.search
            self._list(self._query)

    def _list(self, text: str) -> None:
        """List what the text leads to. An empty text closes the list."""
        self._query, results = text, self._results(text)
        findings = [(number, self.controller.findings[number]) for number in results.findings]
        state, is_partial = self.controller.state, bool(text.strip()) and not self.quick_search.has_origins
        self.fill("picker", state=state, results=results, findings=findings, shown=_SHOWN, is_partial=is_partial)

    def _submit(self, text: str) -> None:
        """Go to what the text leads to if there is nothing to choose among, and otherwise list it."""
        results = self._results(text)
        refs: Sequence[TensorId] = self.search.exact(text)
        former: Sequence[FormerName] = self._former.exact(text) if self._former else []
        if not (refs or former) and self.quick_search.has_origins:  # Otherwise the one match so far may have rivals.
            refs, former = results.refs, results.former
        if len(refs) == 1 and not (results.findings or former):
            self._pick(refs[0])
        elif len(former) == 1 and not (results.findings or refs):
            self._pick_former(former[0].ref)
        elif len(results.findings) == 1 and not (refs or former):
            self._open_finding(results.findings[0])
        else:
            self._list(text)

    def _results(self, text: str) -> _Results:
        if not text.strip() and not self.search.exact(text):
            return _Results()
        network = self._network
        undefined = {network.main.outputs[at].name for at in undefined_outputs_in(text, network)}
        findings = (
            tuple(at for at, f in enumerate(self.controller.findings) if f.name in undefined) if undefined else ()
        )
        refs, former = self.quick_search.ranked(text), tuple(self._former.ranked(text) if self._former else ())
        if refs or former:
            exact = len(self.search.exact(text))
            heading = f"{exact:,} tensors answer to this name. Choose one." if exact > 1 else ""
            return _Results(heading, tuple(refs), findings, is_by_words=True, former=former)
        if refs := unnamed_in(text, network):
            return _Results("This message is about a node without a name, of this kind:", tuple(refs), findings)
        refs = names_in(text, network)
        nothing = "Nothing matches." if self.quick_search.has_origins else ""
        return _Results("Named in this message:" if refs or findings else nothing, tuple(refs), findings)

    def _pick(self, ref: TensorId) -> None:
        self._list("")
        self.controller.select(ref)

    def _pick_former(self, left: TensorId) -> None:
        assert self._former
        self._list("")
        name = self._former.of(left)
        if name.became:
            self.controller.select(name.became)
        self.controller.notice.say(name.explanation)

    def _open_finding(self, number: int) -> None:
        self._list("")
        self.controller.open_tab(self._problems.kind)
        self._problems.open(number)

    def _open_table(self) -> None:
        self.controller.open_tab(self._table.kind)
        self._table.filter(self._query)
        self._list("")
