"""One project's memories, read once and arranged for the many look-ups of a `forget`."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cache, cached_property
from itertools import chain
from typing import TypeVar

from treering.graph.model import Memory
from treering.graph.reach import SESSION
from treering.graph.state import text_key
from treering.service.memories.turn_quotes import session_of, unmarked
from treering.service.text import claims, quotations
from treering.service.text.haystack import Haystack

K = TypeVar("K", bound=Hashable)

# A longer text is a passage or a report, which no other wording repeats.
_STATEMENT_CHARS = 600


class ProjectTexts:
    """The search index may lag, and gives only the best matches. This misses nothing, and needs no lock."""

    def __init__(self, memories: list[Memory]) -> None:
        self._memories = memories
        self._statements = [memory for memory in memories if not (memory.thread or memory.event)]
        self._turns = [memory for memory in memories if memory.thread and (memory.source or "").startswith(SESSION)]
        self._sentences = cache(_sentences_with_terms)

    def in_session(self, session: str) -> list[Memory]:
        """Returns the turns of a session, and what was learnt from them."""
        return [self._memories[at] for at in self._by_session.get(session, ())]

    def worded_like(self, memory: Memory) -> list[Memory]:
        """Returns the statements with a memory's heading and, as quotations are compared, its words."""
        return [self._statements[at] for at in self._by_wording.get(_wording(memory), ())]

    def possible_copies(self, memory: Memory, said: str) -> list[Memory]:
        """Returns the statements with a memory's text, or at least half the terms of what it has `said`."""
        found = set(self._by_key.get(text_key(memory.text), ()))
        if len(memory.text) <= _STATEMENT_CHARS:
            terms = claims.gist_terms(said)
            shared = Counter(chain.from_iterable(self._by_term.get(term, ()) for term in terms))
            found.update(at for at, count in shared.items() if 2 * count >= len(terms))
        return [self._statements[at] for at in sorted(found)]

    def turns_holding(self, quote: str) -> list[Memory]:
        """Returns the turns that have these words, which are in their plain form."""
        turns = (self._turns[at] for at in self._plain_turns.holding(quote))
        return [turn for turn in turns if session_of(turn.source)]

    def turns_stating(self, memory: Memory) -> list[tuple[Memory, list[str]]]:
        """Returns the turns that state what a memory does, in any words, each with the sentences that do."""
        if memory.thread or len(memory.text) > _STATEMENT_CHARS:
            return []
        # A stem is the start of its word but for the last letter, so most turns are ruled out without being parsed.
        terms = claims.gist_terms(memory.text)
        stems = [term[:-1] if len(term) > 3 else term for term in terms]
        held = Counter(chain.from_iterable(map(self._folded_turns.holding, stems)))
        found = []
        for turn in (self._turns[at] for at in sorted(at for at, count in held.items() if 2 * count > len(stems))):
            near = (sentence for sentence, said in self._sentences(turn.text) if claims.covers(said, terms))
            if sentences := [sentence for sentence in near if claims.quotes(sentence, memory.text)]:
                found.append((turn, sentences))
        return found

    @cached_property
    def _by_session(self) -> dict[str, list[int]]:
        return _places(self._memories, lambda memory: filter(None, [session_of(memory.source)]))

    @cached_property
    def _by_wording(self) -> dict[tuple[str, str], list[int]]:
        return _places(self._statements, lambda memory: [_wording(memory)])

    @cached_property
    def _by_key(self) -> dict[str, list[int]]:
        return _places(self._statements, lambda memory: [text_key(memory.text)])

    @cached_property
    def _by_term(self) -> dict[str, list[int]]:
        return _places(self._statements, lambda m: claims.gist_terms(m.text) if len(m.text) <= _STATEMENT_CHARS else ())

    @cached_property
    def _plain_turns(self) -> Haystack:
        return Haystack(quotations.plain(unmarked(turn.text)) for turn in self._turns)

    @cached_property
    def _folded_turns(self) -> Haystack:
        return Haystack(turn.text.casefold() for turn in self._turns)


def _places(memories: list[Memory], keys: Callable[[Memory], Iterable[K]]) -> dict[K, list[int]]:
    found = defaultdict(list)
    for at, memory in enumerate(memories):
        for key in keys(memory):
            found[key].append(at)
    return found


def _wording(memory: Memory) -> tuple[str, str]:
    return quotations.plain(memory.text), memory.heading


def _sentences_with_terms(text: str) -> list[tuple[str, set[str]]]:
    return [(sentence, set(claims.content_terms(sentence))) for sentence in claims.sentences(text)]
