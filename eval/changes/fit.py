"""Fits the scorer that detects a change of mind: `python -m treering.eval.changes.fit FOLDER...`. It needs torch."""

from __future__ import annotations

import argparse
import random
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from treering.eval.changes import histories
from treering.eval.changes.histories import History
from treering.eval.scorer_fit import save_scorers
from treering.graph.model import Memory, now
from treering.service.features.capture import approvals, change_detector
from treering.service.features.capture.change_features import Evidence, Exchange, weigh
from treering.service.features.importers import rules_files
from treering.service.recall.scorer import Scorer
from treering.service.text import stance
from treering.service.text.markdown import parse_markdown
from treering.service.text.transcripts import formats, turns
from treering.service.text.transcripts.model import ToolUse, Turn

_PASSING = re.compile(r"^(?:can|could|but|and|ok|yeah|yes|no|it)\b|\b(?:this|that|these|now)\b|\?", re.IGNORECASE)
_FOLDS, _L2, _STEPS = 5, 1.0, 15
_WEIGHTS = {"written": 1.0, "terse": 0.5, "amid": 0.5, "stranger": 0.2, "real": 0.3}


class Example(NamedTuple):
    """A decision and a turn."""

    group: str  # the decision or the session, which is never in two folds
    form: str
    evidence: Evidence
    changes: bool


class Repository(NamedTuple):
    """A repository's real turns, the number of its statements that have each term, and the examples they give."""

    exchanges: list[Exchange]
    uses: Counter[str]
    examples: list[Example]


def from_histories(every: list[History], real: list[Repository]) -> Iterator[Example]:
    """Yields each history as written, with a reply that says nothing, in a real project, and against other ones."""
    decisions, chance = {history.decision: history.title for history in every}, random.Random(0)
    for history in every:
        exchange, repository = _exchange(history), chance.choice(real)
        other, own = chance.choice(repository.exchanges), [history.decision, *history.constraints, *history.rejected]
        amid = Exchange(
            (*exchange.said, *other.said[: chance.randrange(2)]),
            (*other.before, *exchange.before),
            (*other.reply[: len(other.reply) // 2], *exchange.reply, *other.reply[len(other.reply) // 2 :]),
            (*other.files, *exchange.files),
            exchange.agreed,
        )
        alone = Counter(term for text in own for term in stance.words(text))
        forms = {
            "written": (exchange, alone),
            "terse": (replace(exchange, reply=("Done.",)), alone),
            "amid": (amid, alone + repository.uses),
        }
        for form, (each, uses) in forms.items():
            if evidence := weigh(history.decision, each, uses):
                yield Example(history.title, f"{form} {history.kind}", evidence, history.changes)
        for decision, title in decisions.items():
            # The Chinese histories repeat topics of the English ones.
            apart = title != history.title and title.isascii() == history.title.isascii()
            if apart and (evidence := weigh(decision, exchange, alone)):
                yield Example(history.title, "stranger", evidence, False)


def from_sessions(folder: Path) -> Repository:
    """Weighs each of a repository's real turns against its rules and what was said before, taken as no change."""
    documents = (rules_files.read(parse_markdown(each.read_text())) for each in sorted(folder.glob("*.md")))
    known = [_memory(rule.text, rule.heading) for rules in documents for rule in rules]
    exchanges, found = [], []
    for file in sorted(folder.glob("*.jsonl")):
        before, earlier = "", list({memory.text: memory for memory in known}.values())
        for turn in _turns(file):
            exchanges.append(exchange := change_detector.exchange_of(turn, before))
            weighed = change_detector.candidates(exchange, earlier)
            found += [Example(file.name, "real", evidence, False) for _, _, evidence in weighed]
            known += [_memory(sentence) for sentence in exchange.said if _could_be_kept(sentence)]
            before = "".join(turn.agent_texts[-1:])
    uses = Counter(term for memory in known for term in stance.words(memory.text))
    return Repository([exchange for exchange in exchanges if exchange.said and exchange.reply], uses, found)


def fitted(rows: list[Example]) -> Scorer:
    """Returns a logistic regression on these examples, by Newton's method. A hidden layer did worse on so few."""
    names = list(rows[0].evidence.features)
    inputs = np.array([[*(row.evidence.features[name] for name in names), 1] for row in rows])
    targets, weights = np.array([row.changes for row in rows]), np.array([_WEIGHTS[r.form.split()[0]] for r in rows])
    penalty, fit = np.diag([_L2] * len(names) + [0]), np.zeros(len(names) + 1)
    for _ in range(_STEPS):
        predicted = 1 / (1 + np.exp(-inputs @ fit))
        curvature = (inputs.T * weights * predicted * (1 - predicted)) @ inputs + penalty
        fit -= np.linalg.solve(curvature, inputs.T @ (weights * (predicted - targets)) + penalty @ fit)
    return Scorer(names, fit[:-1], np.zeros((len(names), 0)), np.zeros(0), np.zeros(0), float(fit[-1]))


def cross_validated(rows: list[Example]) -> Iterator[tuple[Example, float]]:
    """Yields each example with its probability under a scorer that has not seen its decision, or its session."""
    folds = {group: at % _FOLDS for at, group in enumerate(dict.fromkeys(row.group for row in rows))}
    for fold in range(_FOLDS):
        scorer = fitted([row for row in rows if folds[row.group] != fold])
        for row in rows:
            if folds[row.group] == fold:
                yield row, float(scorer.probability(row.evidence.features))


def main() -> None:
    """Prints the verdicts by cross-validation, and writes the weights."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="for each repository, its transcripts and rules files")
    real = [from_sessions(folder) for folder in parser.parse_args().folders]
    rows = [*from_histories(histories.load("development"), real)]
    rows += [row for repository in real for row in repository.examples]
    verdicts = Counter(
        (row.form, change_detector.verdict(row.evidence, probability) or "nothing")
        for row, probability in cross_validated(rows)
    )
    for (form, verdict), count in sorted(verdicts.items()):
        print(f"{form:20}{verdict:10}{count:5}")
    save_scorers(change_detector.WEIGHTS, {"change": fitted(rows)})


def _exchange(history: History) -> Exchange:
    turn = Turn("", history.user, (ToolUse("Edit", changed_files=(history.edit,)), history.reply))
    agreed = [finding.text for finding in approvals.find_agreement(turn, history.before)]
    return change_detector.exchange_of(turn, history.before, agreed)


def _turns(file: Path) -> list[Turn]:
    records = formats.parse(file.read_text()).records
    return [turn for _, turn in turns.assemble(formats.entries(records), formats.folder_of(records))]


def _could_be_kept(sentence: str) -> bool:
    whole = 30 < len(sentence) < 200 and not _PASSING.search(sentence)
    return whole and bool(stance.is_obligation(sentence) or stance.put_to_use(sentence))


def _memory(text: str, heading: str = "") -> Memory:
    return Memory(id=text, project="", created_at=now(), text=text, heading=heading)


if __name__ == "__main__":
    main()
