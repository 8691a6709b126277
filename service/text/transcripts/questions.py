"""Reads an agent's question tool as the exchange that it stands for: the agent asks, and the user answers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from treering.service.text.transcripts.messages import Record, TextEntry, records_in

_RECOMMENDED = " (Recommended)"


def exchange(question: Record, answers: Iterable[object], said: TextEntry) -> Iterator[TextEntry]:
    """Yields the question with its options, and the answers as a copy of `said`.

    An option that the user picked is given under the question's header, without which it would say little.
    """
    options = {str(each.get("label")): each.get("description") for each in records_in(question.get("options"))}
    topic = f"{header}: " if (header := question.get("header")) else ""
    given = dict.fromkeys(answer for answer in answers if isinstance(answer, str) and answer.strip())
    if given:
        listed = (f"{n}. {label}: {about or ''}".rstrip(": ") for n, (label, about) in enumerate(options.items(), 1))
        yield TextEntry("assistant", "\n".join([str(question.get("question", "")), *listed]), said.at)
        lines = (topic + answer.removesuffix(_RECOMMENDED) if answer in options else answer for answer in given)
        yield replace(said, text="\n".join(lines), is_mid_turn=True)
