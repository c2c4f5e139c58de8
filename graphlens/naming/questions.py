"""What a repair has to ask the user, and the user's answers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

from ..errors import Advice, Audience, GraphLensError
from ..graph.network import Network
from ..graph.records import Tensor, TensorId, UseSite
from ..graph.text import listed

T = TypeVar("T")


class Question(NamedTuple):
    """Something that a repair leaves to the user. It has no candidates if no edit can help."""

    id: str
    rule: str
    severity: str
    message: str
    candidates: tuple[str, ...]
    advice: Advice | str = ""

    def explained(self, audience: Audience = "python") -> str:
        return f"{self.message} {Advice.of(self.advice).worded(audience)}".strip()

    def line(self, audience: Audience = "python") -> str:
        return f"{self.id!r}: {self.explained(audience)} {' or '.join(map(repr, self.candidates))}".strip()


class Questions:
    """Answers a repair's questions from the user's `choices`, and collects those that have no answer in `open`.

    A question's id depends only on the model, so the ids of one call of `fix` are the keys of `choices` in the next.
    """

    def __init__(self, network: Network, choices: Mapping[Any, Any] | None = None) -> None:
        self.open: list[Question] = []
        self.rule, self.severity = "rename", "note"
        """Those of the finding that is being repaired, which new questions carry."""
        self._network = network
        self._choices = choices or {}
        self._answered: list[str] = []

    def ask(self, id: str, message: str, candidates: Mapping[str, T]) -> T | None:
        """The candidate that the user chose for question `id`. Without a choice, the question stays open."""
        network = self._network
        if id not in self._choices:
            self.open.append(Question(id, self.rule, self.severity, message, tuple(candidates)))
            return None
        choice = self._choices[id]
        if isinstance(choice, Tensor | tuple):
            choice = network.key(network.ref(choice))
        if choice not in candidates:
            options = listed(map(repr, candidates)) or "nothing"
            raise GraphLensError(f"{network.label}: {choice!r} is no candidate for {id!r}. Choose from {options}.")
        self._answered.append(id)
        return candidates[choice]

    def ask_source(self, site: UseSite, message: str, candidates: Iterable[TensorId]) -> TensorId | None:
        """The tensor that the user wants one use to read, or None if that is still open."""
        if site.node is not None:
            place = f"node {site.node} input"
        else:
            place = f"graph {site.graph} output" if site.graph else "output"
        return self.ask(f"{place} {site.number}", message, {self._network.key(ref): ref for ref in candidates})

    def decide(self, sites: Iterable[UseSite]) -> dict[UseSite, TensorId] | None:
        """The tensor that each of some undecided uses means, or None while any of them is unanswered."""
        network, chosen = self._network, {}
        for site in sites:
            use = network.use(site)
            question = f"Which {use.name!r} does {network.describe(site)} mean?"
            chosen[site] = self.ask_source(site, question, use.candidates)
        answers = {site: ref for site, ref in chosen.items() if ref}
        return answers if len(answers) == len(chosen) else None

    def require_all_asked(self) -> None:
        """Raise GraphLensError if the user answered a question that nothing asked, as with a mistyped id."""
        if unasked := [id for id in self._choices if id not in self._answered]:
            ids = dict.fromkeys([*self._answered, *(question.id for question in self.open)])
            known = listed(map(repr, ids)) or "none"
            raise GraphLensError(f"{self._network.label}: there is no question {unasked[0]!r}. The ids are: {known}.")
