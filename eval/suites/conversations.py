"""LoCoMo, categories 1 to 4: the share of the turns that answer a question that come back."""

from __future__ import annotations

from functools import partial

from treering.eval import datasets, locomo
from treering.eval.asking import Case, ask
from treering.eval.run import Run
from treering.eval.store import Store
from treering.eval.variants import KEYWORD, OURS, RECENT, VECTOR, Variant, lacking

BUDGETS = (250, 500, 1_000, 2_000, 4_000)
_PLAIN = Variant("plain texts")
_ask = partial(ask, ranks=(5, 10, 20), detailed=("recall@10", "recall in 1000 tokens"))


def measure(run: Run) -> None:
    with run.open(datasets.conversations(run.data)) as store:
        for case in run.each("questions", cases(run, store)):
            _ask(run, store, case, [OURS], budgets=BUDGETS)
            if run.baselines:
                _ask(run, store, case, [KEYWORD, VECTOR], budgets=BUDGETS)
                _ask(run, store, case, [RECENT], budgets=(1_000, 2_000))
                _ask(run, store, case, lacking("structure", "diversity"), budgets=(1_000,))
    with run.open(datasets.conversations(run.data, plain=True)) as store:
        for case in run.each("questions on plain texts", cases(run, store)):
            _ask(run, store, case, [_PLAIN], budgets=(1_000, 2_000))


def cases(run: Run, store: Store) -> list[Case]:
    return [
        Case(
            question.text,
            talk.name,
            [{store.id(talk.name, ref)} for ref in question.evidence],
            locomo.CATEGORIES[question.category],
        )
        for talk in locomo.conversations(run.data)
        for question in talk.questions
    ]
