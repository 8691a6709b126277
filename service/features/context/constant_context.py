"""Builds a context of constant size, to be sent to a model in place of a whole history."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass

from treering.errors import InvalidInput
from treering.graph.callers import caller
from treering.graph.model import GLOBAL, Event, Memory
from treering.graph.reach import limits_note, working_at
from treering.service.base import limits
from treering.service.features.activity import ActivityLog, Delivery
from treering.service.features.capture import Handoffs, Screens
from treering.service.features.context import earlier_passages
from treering.service.features.context.capture_forwarder import CaptureForwarder
from treering.service.features.context.earlier_passages import PassageVectors
from treering.service.features.context.messages import (
    SYSTEM_ROLES,
    Message,
    injected_message,
    is_injected,
    is_prompt,
    steps_of,
    text_of,
    tokens_of,
)
from treering.service.features.context.stored_originals import StoredOriginals
from treering.service.features.context.window import RecentWindow
from treering.service.local.originals import Original
from treering.service.recall.pipeline import Retriever
from treering.service.recall.places import branch_in, place_of
from treering.service.schemas.context import Context, ContextQuery
from treering.service.schemas.recall import Pack, RecallQuery
from treering.service.store.store import Store
from treering.service.text.excerpts import truncate
from treering.service.text.sanitize import clean
from treering.service.text.tokens import count_tokens

# Each part's share of what the system messages leave, and its ceiling in tokens.
_RULES, _HANDOFF, _PACK, _EARLIER = (0.15, 1_500), (0.12, 600), (0.15, 2_000), (0.15, 1_500)
_RULE_SIZE, _MARKS_TOKENS = 600, 40


@dataclass(frozen=True)
class ContextBuilder:
    """The use case behind `POST /context`."""

    store: Store
    retriever: Retriever
    handoffs: Handoffs
    passages: PassageVectors
    originals: StoredOriginals
    forwarder: CaptureForwarder
    screens: Screens
    log: ActivityLog

    def build(self, query: ContextQuery) -> Context:
        """Fits a history into a budget: system messages, rules, hand-off, what the prompt recalls, the last turns."""
        history = [message for message in query.messages if not is_injected(message)]
        system = [message for message in history if message["role"] in SYSTEM_ROLES]
        conversation = [message for message in history if message["role"] not in SYSTEM_ROLES]
        steps = steps_of(conversation)
        window = RecentWindow(steps)
        room = whole = query.budget - tokens_of(system)
        if (least := window.minimum_tokens()) > room:
            minimum = query.budget - room + least
            raise InvalidInput(
                f"A budget of {query.budget} tokens cannot hold the system messages and the latest turn.",
                f"Raise `budget` to at least {minimum}.",
                minimum=minimum,
            )
        wanted = window.preferred_tokens(room)
        # A prompt that fits is never cut to make room for memory.
        reserved = wanted if wanted <= room else max(least, room // 2)
        warnings = [] if wanted <= room else ["The latest prompt is larger than the budget, so it was compressed."]

        def allowance(part: tuple[float, int]) -> int:
            return min(int(whole * part[0]), part[1])

        prefix = list(system)
        with working_at(place_of("", folder=query.folder, branch=branch_in(query.line))):
            rules_note, rules = self._rules(query, conversation, allowance(_RULES), warnings)
            handoff = self._handoff(query, conversation, allowance(_HANDOFF))
        for name, messages in ("rules", rules_note), ("hand-off", handoff):
            if (tokens := tokens_of(messages)) <= room - reserved:
                prefix += messages
                room -= tokens
            else:
                warnings.append(f"The latest turn left no room for the {name}.")

        prompt = "" if window.prompt is None else text_of(steps[window.prompt][0])
        for_pack = min(allowance(_PACK), room - reserved)
        packs: list[Pack] = []
        recalled = self._pack(query, prompt, conversation, for_pack, rules, packs)
        added = {
            name: part
            for name, part in (("the rules", rules_note), ("the hand-off", handoff))
            if part and part[0] in prefix
        }
        self._log(query, prompt, sum(map(is_prompt, steps)), added, recalled, packs[-1:] if recalled else [])
        room -= tokens_of(recalled)
        chosen = window.fit(room)
        if len(chosen) < len(steps):
            for_earlier = min(allowance(_EARLIER), room - reserved)
            chosen = window.fit(room - for_earlier)
            passages = earlier_passages.relevant_passages(self.passages, prompt, steps, chosen)
            lines = [(passage.place, passage.line) for passage in passages]
            recalled += _fit_list("Earlier in this conversation", lines, conversation, for_earlier)[0]

        originals = [original for fitted in chosen.values() for original in fitted.originals]
        if originals and (public := self.screens.public_texts(query.project or GLOBAL, conversation)) is not None:
            allowed = set(map(Original.of, public))
            originals = [original for original in originals if original in allowed]
            warnings.append("No originals were kept of the turns that may not be recorded.")
        may_write = caller.get().may_write(query.project or GLOBAL)
        if may_write:
            self.originals.files.keep(originals, query.project)
        elif originals:
            originals = []
            warnings.append("The originals were not kept, because the token may not write there.")
        latest = [message for fitted in chosen.values() for message in fitted.messages]
        if query.session and query.capture and steps:
            if query.project and may_write:
                self.forwarder.queue(query.project, query.session, steps, query.agent, query.line)
            else:
                why = "the token may only read" if query.project else "no `project` is named"
                warnings.append(f"The session was not captured, because {why}.")
        return Context(
            messages=(sent := [*prefix, *recalled, *latest]),
            tokens=tokens_of(sent),
            budget=query.budget,
            prefix=len(prefix),
            dropped=len(conversation) - len(latest),
            handles=list(dict.fromkeys(original.handle for original in originals)),
            warnings=warnings,
        )

    def _log(
        self,
        query: ContextQuery,
        prompt: str,
        turn: int,
        added: dict[str, list[Message]],
        recalled: list[Message],
        packs: list[Pack],
    ) -> None:
        if query.session and query.project and prompt and not query.peek:
            tokens = sum(map(tokens_of, (*added.values(), recalled)))
            outcome = tokens, packs, list(added), "no clear match", turn
            self.log.add(
                Delivery(query.project, query.session, query.agent, "prompt", prompt[: limits.TEXT_CHARS], *outcome)
            )

    def _rules(
        self, query: ContextQuery, history: list[Message], room: int, warnings: list[str]
    ) -> tuple[list[Message], set[str]]:
        """Returns the rules that fit, as a message and as ids.

        They are oldest first and without dates or counts, so that only a change of the rules changes the text.
        """
        with self.store.read() as reader:
            rules = [rule for rule in reader.rules() if rule.project in (GLOBAL, query.project)]
        rules.sort(key=lambda rule: (rule.created_at, rule.id))
        lines = [
            (place, f"- {truncate(rule.text, _RULE_SIZE)}{limits_note(rule)}")
            for place, rule in enumerate(rules[:room])
        ]
        message, count = _fit_list("Rules", lines, history, room)
        if count < len(rules):
            warnings.append(f"{len(rules) - count} of {len(rules)} rules found no room in the prefix.")
        return message, {rule.id for rule in rules[:count]}

    def _handoff(self, query: ContextQuery, history: list[Message], room: int) -> list[Message]:
        if (project := query.project) is None:
            return []
        return _fit_message(
            room, history, lambda n: self.handoffs.text(project, line=query.line, session=query.session, budget=n)
        )

    def _pack(
        self, query: ContextQuery, prompt: str, history: list[Message], room: int, rules: set[str], tried: list[Pack]
    ) -> list[Message]:
        """Returns what the prompt recalls as a message, whose pack is the last that it adds to `tried`."""
        if not (task := clean(prompt[: limits.QUERY_CHARS // 10])):
            return []

        def echoes(node: Event | Memory) -> bool:
            """The captured copy of the turn that is being answered."""
            return isinstance(node, Memory) and node.thread == f"session:{query.session}" and task[:200] in node.text

        def text(budget: int) -> str:
            asked = RecallQuery(task=task, project=query.project or GLOBAL, budget=budget, peek=query.peek)
            asked.folder, asked.branch = query.folder, branch_in(query.line)
            tried.append(self.retriever.recall(asked, skip=echoes, shown=rules, quiet=True))
            return tried[-1].text

        return _fit_message(room, history, text)


def _fit_list(title: str, lines: list[tuple[int, str]], history: list[Message], room: int) -> tuple[list[Message], int]:
    """Makes a message of as many of the first lines as fit, and says how many. Each line comes with its place in it."""

    def message_with(count: int) -> list[Message]:
        text = "\n".join([f"## {title}", *(line for _, line in sorted(lines[:count]))])
        return injected_message(text, history) if count else []

    most = bisect_right(range(1, len(lines) + 1), room, key=lambda count: tokens_of(message_with(count), room))
    return message_with(most), most


def _fit_message(room: int, history: list[Message], text: Callable[[int], str]) -> list[Message]:
    """Makes a text to ever smaller budgets, until it fits the room as a message with its marks and escapes."""
    budget = room - _MARKS_TOKENS
    while budget > 0:
        made = text(budget)
        if (excess := tokens_of(messages := injected_message(made, history)) - room) <= 0:
            return messages
        budget = min(budget, count_tokens(made)) - excess - 10
    return []
