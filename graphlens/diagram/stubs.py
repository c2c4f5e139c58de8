"""Choosing the links to replace by stubs, which are "from x" rows. Long edges make a layout slow and hard to read."""

from __future__ import annotations

from collections import Counter, defaultdict

from ..graph.grouping import grouped
from .cards import Card, Link

_MAX_RANKS = 8
_MAX_SHARED = 3
_MAX_LINKS_INTO_A_CARD = 32
_SMALL_PICTURE = 14


def split_long_links(cards: list[Card], links: list[Link]) -> tuple[list[Link], list[Link]]:
    """Return the links to draw as edges, and those to replace by stubs."""
    rank = _ranks(cards, links)

    def span(link: Link) -> int:
        return abs(rank[link.head] - rank[link.tail])

    skipping = Counter(link.ref for link in links if span(link) > 1)
    nearest: dict[object, Link] = {}
    into: Counter[Card] = Counter()
    stubs = set()
    for link in sorted(links, key=span):
        is_first = nearest.setdefault(link.ref, link) is link
        into[link.head] += 1
        long = span(link) > _MAX_RANKS or (span(link) > 1 and skipping[link.ref] > _MAX_SHARED and not is_first)
        crowded = into[link.head] > _MAX_LINKS_INTO_A_CARD
        if link.style in ("data", "captured") and (crowded or (long and len(cards) > _SMALL_PICTURE)):
            stubs.add(link)
    return [link for link in links if link not in stubs], [link for link in links if link in stubs]


def layout_rows(cards: list[Card], links: list[Link]) -> list[list[Card]]:
    """Estimate which cards stand side by side in the layout."""
    return list(grouped(cards, _ranks(cards, links).__getitem__).values())


def _ranks(cards: list[Card], links: list[Link]) -> dict[Card, int]:
    """An estimate of dot's ranks: the longest path from a source, with each source just above its first reader."""
    heads = defaultdict(list)
    waiting: Counter[Card] = Counter()
    for link in links:
        heads[link.tail].append(link.head)
        waiting[link.head] += 1
    sources = [card for card in cards if not waiting[card]]
    rank = dict.fromkeys(cards, 0)
    ready, done = list(sources), set[Card]()
    while len(done) < len(cards):
        card = ready.pop() if ready else next(card for card in cards if card not in done)  # Enters a cycle.
        done.add(card)
        for head in heads[card]:
            if head not in done:
                rank[head] = max(rank[head], rank[card] + 1)
                waiting[head] -= 1
                if not waiting[head]:
                    ready.append(head)
    for card in sources:
        rank[card] = min((rank[head] for head in heads[card]), default=1) - 1
    return rank
