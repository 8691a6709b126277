"""Updates a session's hand-off with what happened in a turn."""

from __future__ import annotations

from collections.abc import Sequence

from treering.graph.model import Memory
from treering.service.features.capture import check_results, cues
from treering.service.features.capture.handoff_note import HandoffItem, HandoffNote
from treering.service.features.capture.passages import sentence_scores
from treering.service.features.capture.sentence_parser import (
    is_small_talk,
    join_sentences,
    sentences_of,
    shares_terms,
    word_count,
)
from treering.service.text.ellipsis import cut_end
from treering.service.text.transcripts.model import ToolUse, Turn

_MAX_ITEMS = {"intent": 4, "state": 1, "findings": 10, "files": 25, "verified": 5, "failed": 6, "open": 6}
_ITEM_CHARS = 280
_WORTH_A_MENTION = 0.12


def apply_turn(handoff: HandoffNote, turn: Turn, source: str, found: Sequence[Memory]) -> None:
    """Adds a turn's request, findings, edits, checks and answer to a hand-off. Doing so twice changes nothing more."""
    asked = _opening(turn.prompt, may_paste=True)
    # Once there is a task, a side question or a nudge does not replace it.
    aside = handoff.sections.get("intent") and (word_count(asked) < 4 or _is_side_question(asked))
    if not aside and not is_small_talk(asked) and not _is_only_a_finding(asked, found):
        # What the session before set out to do stays only until this one has a task of its own.
        intents = handoff.sections.get("intent", [])
        if word_count(asked) >= 6 and "continue" not in asked.lower() and "继续" not in asked:
            own = source.rpartition("#")[0]
            handoff.sections["intent"] = [item for item in intents if item.source.rpartition("#")[0] == own]
        _add(handoff, "intent", HandoffItem(text=asked, source=source))
    for memory in found:
        failed = memory.kind == "lesson" and cues.FAILED_APPROACH.search(memory.text)
        _add(handoff, "failed" if failed else "findings", HandoffItem(memory=memory.id, source=source))
    for attempt in _failed_attempts(turn):
        if not any(attempt in memory.text for memory in found):
            _add(handoff, "failed", HandoffItem(text=cut_end(attempt, _ITEM_CHARS), source=source))
    for use in turn.tool_uses:
        _record_tool_use(handoff, use, source)
    answer = turn.steps[-1] if turn.steps else ""
    if isinstance(answer, str) and not is_small_talk(answer):
        _record_answer(handoff, answer, source)


def _failed_attempts(turn: Turn) -> list[str]:
    """Returns what the agent says it tried in vain. The next session should know even what is not worth a memory."""
    told = (text for text in turn.agent_texts if cues.FAILED_APPROACH.search(text))
    sentences = (sentence for text in told for sentence in sentence_scores(text, "agent"))
    return [s.text for s in sentences if s.keep >= _WORTH_A_MENTION and cues.FAILED_APPROACH.search(s.text)]


def _is_side_question(asked: str) -> bool:
    return bool(cues.QUESTION.search(asked)) and word_count(asked) < 16 and not cues.REQUEST.search(asked)


def _is_only_a_finding(asked: str, found: Sequence[Memory]) -> bool:
    stated = (memory.text for memory in found if memory.kind != "decision")  # a decision is often the task as well
    return any(text in asked and len(text) > 0.7 * len(asked) for text in stated)


def _record_tool_use(handoff: HandoffNote, use: ToolUse, source: str) -> None:
    for file in use.changed_files:
        if not (file.startswith(("/", "~")) and "/." in file):  # the agent's own plans and notes, outside the project
            _add(handoff, "files", HandoffItem(text=file, source=source))
    for item in handoff.sections.get("verified", []) if use.changed_files else ():
        item.text = f"`{item.check}` passed, before later edits"
    for item in handoff.sections.get("open", []) if use.changed_files else ():
        item.text = item.text.replace("` fails.", "` failed, and was not run after later edits.", 1)
    if not check_results.is_check(action := cut_end(check_results.action(use), 120)):
        return
    for name in ("verified", "open"):
        items = handoff.sections.get(name, [])
        handoff.sections[name] = [i for i in items if not (i.check and check_results.covers(action, i.check))]
    if check_results.failed(use):
        text = f"`{action}` fails. {check_results.error_of(use)}".strip()
        _add(handoff, "open", HandoffItem(text=text, source=source, check=action))
    else:
        _add(handoff, "verified", HandoffItem(text=f"`{action}` passed", source=source, check=action))


def _record_answer(handoff: HandoffNote, answer: str, source: str) -> None:
    sentences = sentences_of(answer)
    unsolved = [s for s in sentences if cues.UNSOLVED.search(s) and word_count(s) >= 4 and s[-1] not in ":：?？"]
    if solved := [s for s in sentences if s not in unsolved and cues.SOLVED.search(s)]:
        items = handoff.sections.get("open", [])
        handoff.sections["open"] = [i for i in items if i.check or not any(shares_terms(i.text, s) for s in solved)]
    for sentence in unsolved[:3]:
        _add(handoff, "open", HandoffItem(text=cut_end(sentence, _ITEM_CHARS), source=source))
    if said := _opening(answer):
        _add(handoff, "state", HandoffItem(text=said, source=source))


def _opening(text: str, *, may_paste: bool = False) -> str:
    return cut_end(join_sentences(*sentences_of(text, may_paste=may_paste)[:8]), _ITEM_CHARS)


def _add(handoff: HandoffNote, name: str, item: HandoffItem) -> None:
    items = handoff.sections.get(name, [])
    if name == "intent" and items and items[0].text == item.text:
        return
    items = [*(old for old in items if (old.text, old.memory) != (item.text, item.memory)), item]
    if len(items) > _MAX_ITEMS[name]:
        del items[1 if name == "intent" else 0]
    handoff.sections[name] = items
