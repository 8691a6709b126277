"""Lists the questions that wait for a person, and records the answers."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

from treering.errors import Conflict, InvalidInput
from treering.graph import chain, lookup, rules
from treering.graph.model import Event, Memory, Question, new_id
from treering.graph.reader import Reader
from treering.graph.selection import moment_of
from treering.graph.transaction import Transaction
from treering.graph.write_scope import in_project_of
from treering.service.memories import supersession, upholds, views
from treering.service.memories.write import revise
from treering.service.planning import transitions
from treering.service.planning.events import Events
from treering.service.schemas.common import Read
from treering.service.schemas.runs import Answer, Answered, Asked, Inbox
from treering.service.store.store import Store
from treering.service.text.excerpts import truncate

_QUOTED_SIZE = 2_000
_SHOWN_SIZE = 300
_KEEPS = re.compile(
    r"\b(?:keep|uph[eo]ld|still|stands|stay|stick|do not|don['’]t|never|no need)\b"
    r"|维持|保留|保持|继续|仍|不[要用必改换]",
    re.I,
)
_REPLACES = re.compile(
    r"^use\b|\b(?:instead|switch|replace|supersede|(?:change|move) to)\b|改[用为成]|换[用成为]|替换", re.I
)


@dataclass(frozen=True)
class Questions:
    """The use cases of the inbox."""

    store: Store
    events: Events

    def inbox(self, query: Read) -> Inbox:
        """Returns the open questions, with each challenged decision once."""
        with self.store.read() as reader:
            askers = (event for event in reader.open_questions() if query.project in (None, event.project))
            return Inbox(questions=[asked for event in askers if (asked := _asked(reader, event))])

    def answer(self, name: str, request: Answer) -> Answered:
        """Stores an answer as a confirmed memory, and releases the events that waited.

        A held event means its review.
        """
        with in_project_of(name, request.project, "event"), self.store.transaction("answer", request.author) as tx:
            reader = tx.reader
            event = lookup.event(reader, name, request.project)
            if not reader.has_open_question(event):
                event = reader.event(reader.held().get(event.id, event.id))
            asked = event.question
            if not (asked and reader.has_open_question(event)):
                raise _not_asking(reader, event)
            if request.question_id not in (None, _question_id(reader, event)):
                now = truncate(str(views.question_text(reader, event)), _SHOWN_SIZE)
                raise Conflict(
                    f"The question that you answered is no longer open, so nothing was stored. It now asks: {now}",
                    "Read the present question, and answer that.",
                )
            if request.verdict and not asked.decision:
                raise InvalidInput(f"{event.id} challenges no decision.", "Answer without upholding or superseding.")
            waiting = dict.fromkeys([*(other.id for other in reader.open_questions()), *reader.held()])
            askers = reader.challengers(asked.decision) if asked.decision else [event]
            verdict = (request.verdict or _verdict(request.answer)) if asked.decision else None
            memory = _record(tx, event, asked, request.answer, supersedes=verdict == "supersede")
            for asker in askers:
                tx.link("about", memory.id, asker.id)
                tx.event(asker.id, **transitions.UNTRIED)
            released = [key for key in waiting if not rules.waits_for_person(reader, reader.event(key))]
        view = self.events.reply_to_write(event.id, *tx.written_ids())
        if verdict == "uphold" and not (request.verdict or _KEEPS.search(request.answer)):
            view.warnings.append(
                f"{asked.decision} is upheld. If it should go, run `treering supersede {asked.decision}`."
            )
        return Answered(**dict(view), memory=memory.id, verdict=verdict, released=released)


def _asked(reader: Reader, event: Event) -> Asked | None:
    """Returns an event's question, unless another event has challenged the same decision first."""
    challenge = views.challenge_of(reader, event.question.decision if event.question else None)
    if not event.question or (challenge and challenge.event != event.id):
        return None
    decision = reader.memory(challenge.decision) if challenge else None
    companions = supersession.event_companions(reader, decision) if decision else []
    held = [reader.event(key) for key, asker in reader.held().items() if asker == event.id != key]
    return Asked(
        event=views.event_brief(reader, event),
        question_id=_question_id(reader, event),
        project=event.project,
        kind=event.question.kind,
        question=str(views.question_text(reader, event)),
        failure=event.failure if event.question.kind == "attempts" else "",
        asked_at=event.question.at,
        challenge=challenge,
        decided_in=views.event_brief(reader, reader.event(decision.event)) if decision and decision.event else None,
        ends_with_it=list(map(views.memory_brief, companions)),
        held=[views.event_brief(reader, other) for other in held],
    )


def _question_id(reader: Reader, event: Event) -> str:
    """Returns a name for an open question as it reads now. It is derived, so every clone gives the same one."""
    challenge = views.challenge_of(reader, event.question.decision if event.question else None)
    asker = reader.event(challenge.event) if challenge else event
    asked_at = asker.question and moment_of(asker.question.at)
    return "q" + new_id("e", asker.id, str(asked_at), str(views.question_text(reader, asker)))[1:]


def _not_asking(reader: Reader, event: Event) -> Conflict:
    answers = chain.current_answers(reader, event.id)
    last = f' The last answer to it was "{truncate(answers[-1].text, _SHOWN_SIZE)}".' if answers else ""
    return Conflict(f"{event.id} has no open question.{last}", "`treering inbox` lists those that wait.")


def _verdict(text: str) -> Literal["uphold", "supersede"]:
    """In doubt the decision stays, which loses nothing: the answer is in the same packs either way."""
    return "supersede" if _REPLACES.search(text) and not _KEEPS.search(text) else "uphold"


def _record(tx: Transaction, event: Event, asked: Question, text: str, *, supersedes: bool) -> Memory:
    challenge = views.challenge_of(tx.reader, asked.decision)
    quoted = truncate(challenge.reason if challenge else asked.text, _QUOTED_SIZE)
    if asked.decision is None:
        return transitions.produce(tx, event, "answer", f"{text}\n\nIn answer to: {quoted}", certainty="confirmed")
    old = tx.reader.memory(asked.decision)
    if not supersedes:
        memory = transitions.produce(tx, event, "answer", upholds.wording(text, old, quoted), certainty="confirmed")
        tx.link("links_to", memory.id, old.id)
        # So all that rests on the decision gets the answer too.
        for source in tx.reader.targets("about", old.id):
            tx.link("about", memory.id, source)
        return memory
    # What overrules a rejection must not be listed as a rejection itself.
    own = {"event": event.id, "role": "answer"} if old.role in ("rejected", "abandonment") else {}
    memory = revise(tx, old, quoted, carried=(), text=text, certainty="confirmed", source=chain.FROM_REVIEW, **own)
    supersession.close_with(tx, old, memory, upholds.upholds_of(tx.reader, old))
    return memory
