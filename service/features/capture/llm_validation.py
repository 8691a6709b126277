"""Checks each of the LLM's proposals against the turn that it cites. The LLM may be mistaken, or steered by a page."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from treering.embeddings.terms import terms
from treering.graph.model import Memory
from treering.service.base import limits
from treering.service.features.capture.llm_prompt import OUTPUT_CHARS, ProposedMemory
from treering.service.features.capture.sentence_parser import has_paste, sentences_of, without_quotations
from treering.service.text import negation
from treering.service.text.compression.tool_output import compress
from treering.service.text.ellipsis import cut_middle
from treering.service.text.pastes import without_paste
from treering.service.text.transcripts.model import Finding, ToolUse, Turn

# The share of a proposal's terms that must occur in the words that it rests on.
_SUPPORT = 0.5
_STATEMENT_CHARS = 1_000
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n")
# Not CommonMark: whatever follows three backticks, even in mid-line and never closed, must not pass for the user's.
_PASTED = re.compile(r"```.*?(?:```|\Z)|^ {0,3}>[^\n]*", re.DOTALL | re.MULTILINE)
_NEGATION = re.compile(negation.DENIAL, re.IGNORECASE)
ORDER = re.compile(
    rf"{negation.PROHIBITION}|\b(?:always|must|should|from now on|going forward|in (?:the )?future|every time|whenever"
    r"|remember)\b|总是|永远|始终|一律|必须|务必|以后|今后|每次|记住",
    re.IGNORECASE,
)
# Stricter than `check_results`, because the LLM picks the step: `pytest --version` or a bare `make` proves nothing.
_CHECK = re.compile(
    r"(?:^|[;&|\n] {0,4})(?:\w{1,40}=\S{0,200} ){0,5}"
    r"(?:(?:uv|poetry|pipenv|mise) run |bundle exec |npx |\S{0,100}python[\d.]{0,5} -m )?(?:\S{0,100}/)?"
    r"(?:pytest|unittest|tox|nox|mypy|pyright|ruff check|jest|vitest|mocha|tsc|eslint|rspec|phpunit|ctest"
    r"|(?:npm|pnpm|yarn|bun|deno|cargo|go|make|just|mise|mvnw?|gradlew?|dotnet|swift|mix)"
    r" (?:run )?(?:test|check|build|lint|typecheck|vet|clippy|verify))\b(?! --(?:version|help|collect))"
)
# A pipe hides the exit status, so the output is read too.
_FAILURE = re.compile(r"\b[1-9]\d{0,6} (?:failed|failing|errors?)\b|\bFAIL(?:ED)?\b|Traceback|\berror(?::|\[| TS)")


class TurnEvidence:
    """What one turn shows, and the stored memories that the LLM saw with it."""

    def __init__(self, turn: Turn, project: str, stored: Mapping[str, Memory], echoed: Iterable[str]) -> None:
        self._turn, self._project, self._stored = turn, project, stored
        self._tools = turn.tool_uses
        self._user = "\n".join(sentences_of(_PASTED.sub("\n```\n```\n", without_paste(turn.prompt)), may_paste=True))
        self._agent = "\n".join(turn.agent_texts)
        self._user_terms = set(terms(self._user))
        self._agent_terms = set(terms(self._agent))
        self._output_terms = {term for tool in self._tools for term in terms(tool.output)}.union(echoed)
        # What the user pasted is trusted no more than what a tool gave.
        self._output_terms |= set(terms(turn.prompt)) - self._user_terms

    def validate(self, proposal: ProposedMemory) -> Finding | None:
        """Turns a proposal into a finding, or returns None if neither the user nor the agent said anything like it."""
        claimed = set(terms(proposal.text))
        finding = claimed and (self._from_user(proposal, claimed) or self._from_agent(proposal, claimed))
        if not finding:
            return None
        old = self._stored.get(proposal.supersedes or "")
        replaced = old.id if old and self._may_supersede(finding, old) else None
        # A supersession that is refused still shows that the two belong together.
        related = dict.fromkeys([*proposal.links, proposal.supersedes or ""])
        return replace(
            finding,
            files=tuple(path for path in dict.fromkeys(proposal.files[:20]) if self._mentions(path)),
            links=tuple(other for other in related if other in self._stored and other != replaced),
            supersedes=replaced,
            personal=True if proposal.personal and finding.origin == "user" else None,
            reason=self._reason(proposal, finding) if replaced else "",
        )

    def _from_user(self, proposal: ProposedMemory, claimed: set[str]) -> Finding | None:
        said = _sentences_with(proposal.quote, self._user)
        if not said or said.endswith(("?", "？")) or not _supported(claimed, set(terms(said))):
            return None
        # People say "should" of the task in hand far more often than of all future work.
        ordered = any(word.lower() != "should" for word in ORDER.findall(without_quotations(said)))
        rule = proposal.rule and ordered and not has_paste(self._turn.prompt)
        # The LLM's wording passes for the user's only if it adds nothing and denies the same things.
        faithful = claimed <= self._user_terms and negated_terms(proposal.text) == negated_terms(said)
        text = proposal.text if faithful and not rule else said
        return Finding(text, proposal.kind, "confirmed", "user", "P0" if rule else "P1")

    def _from_agent(self, proposal: ProposedMemory, claimed: set[str]) -> Finding | None:
        if not _supported(claimed, self._agent_terms | self._user_terms):
            return None
        order = proposal.rule or proposal.kind in ("constraint", "preference") or ORDER.search(proposal.text)
        # An agent often repeats what a page told it, so an order with a tool's words is dropped even if it did.
        if order and _supported(claimed - self._user_terms, self._output_terms):
            return None
        said = _sentences_with(proposal.quote, self._agent)
        proved = not order and _supported(claimed, set(terms(said))) and self._passed(proposal.check)
        kind = "fact" if proposal.kind in ("constraint", "preference") else proposal.kind
        return Finding(proposal.text, kind, "confirmed" if proved else "inferred", "agent")

    def _passed(self, number: int | None) -> bool:
        """Whether that step is a check that passed, with no edit or failed check after it."""
        if number is None or not 1 <= number <= len(self._turn.steps):
            return False
        cited, *later = self._turn.steps[number - 1 :]
        if not isinstance(cited, ToolUse) or not _CHECK.search(cited.command) or _failed(cited):
            return False
        tools = (step for step in later if isinstance(step, ToolUse))
        return not any(tool.changed_files or (_CHECK.search(tool.command) and _failed(tool)) for tool in tools)

    def _may_supersede(self, finding: Finding, old: Memory) -> bool:
        if old.project != self._project or old.text == finding.text:
            return False
        # Whatever was written by hand or confirmed may be the user's word.
        guessed = (old.source or "").startswith("session:") and old.certainty != "confirmed" and old.priority != "P0"
        return finding.origin == "user" or guessed

    def _reason(self, proposal: ProposedMemory, finding: Finding) -> str:
        """Returns the reason for a supersession. Packs show it, so one with a tool's words is replaced."""
        foreign = (set(terms(proposal.reason)) & self._output_terms) - self._user_terms - self._agent_terms
        if proposal.reason and not foreign:
            return proposal.reason[:_STATEMENT_CHARS]
        return f"the {finding.origin} said otherwise in a later turn"

    def _mentions(self, path: str) -> bool:
        places = [self._user, self._agent]
        places += [text for tool in self._tools for text in (tool.command, *tool.changed_files)]
        return 0 < len(path.strip()) <= limits.NAME_CHARS and any(path in place for place in places)


def shorten_outputs(turn: Turn) -> tuple[Turn, list[str]]:
    """Returns a turn with as much tool output as the LLM is shown, and the terms that the agent took from all of it."""
    said = set(terms("\n".join(turn.agent_texts)))
    echoed = {term for tool in turn.tool_uses for term in said.intersection(terms(tool.output))}
    steps = tuple(step if isinstance(step, str) else _shortened(step) for step in turn.steps)
    return replace(turn, steps=steps, late_results=()), sorted(echoed)


def _shortened(tool: ToolUse) -> ToolUse:
    failed = _failed(tool) if _CHECK.search(tool.command) else tool.failed
    return replace(tool, output=cut_middle(compress(tool.output, OUTPUT_CHARS), 2 * OUTPUT_CHARS), failed=failed)


def _sentences_with(quote: str, text: str) -> str:
    """Returns the whole sentences around a quote, or "", so that "never push" cannot be quoted as "push"."""
    wanted = _letters(quote)
    sentences = [sentence.strip() for sentence in _SENTENCE_END.split(text)]
    letters = [_letters(sentence) for sentence in sentences]
    start = "".join(letters).find(wanted)
    if not wanted or start < 0:
        return ""
    touched, position = [], 0
    for sentence, own in zip(sentences, letters, strict=True):
        if own and position < start + len(wanted) and position + len(own) > start:
            touched.append(sentence)
        position += len(own)
    said = " ".join(touched)
    return said if len(said) <= _STATEMENT_CHARS else ""


def _letters(text: str) -> str:
    return re.sub(r"\W+", "", text.casefold())


def negated_terms(text: str) -> list[list[str]]:
    """Returns the first term after each negation."""
    return [terms(rest)[:1] for rest in _NEGATION.split(text)[1:]]


def _supported(claimed: set[str], source: set[str]) -> bool:
    return bool(claimed) and len(claimed & source) >= _SUPPORT * len(claimed)


def _failed(tool: ToolUse) -> bool:
    return tool.failed or bool(_FAILURE.search(tool.output))
