"""Ways of asking and scoring that several suites share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from treering.eval.metrics import recall, repeats_by_label, repeats_by_words
from treering.eval.run import Run
from treering.eval.store import BUDGET, Store
from treering.eval.variants import OURS, UNGATED, Variant
from treering.service.client.transport import Json


@dataclass(frozen=True)
class Case:
    question: str
    project: str
    evidence: list[set[str]]  # for each piece, the ids of which any one will do
    group: str = ""  # its figures are given for this group as well
    scope: str = "project"


def ask(
    run: Run,
    store: Store,
    case: Case,
    variants: Sequence[Variant],
    *,
    ranks: Sequence[int] = (1, 5, 10),
    budgets: Sequence[int] = (BUDGET,),
    detailed: Sequence[str] = ("recall@5", f"recall in {BUDGET} tokens"),
    paraphrases: Mapping[str, str] | None = None,
) -> None:
    """Notes recall at each rank and budget, repeats, and the gate's cost. `detailed` measures go by group too."""
    wanted = set().union(*case.evidence)

    def note(measure: str, found: list[str], variant: Variant) -> None:
        run.note(measure, recall(case.evidence, found), variant)
        if case.group and measure in detailed:
            run.note(f"{measure}: {case.group}", recall(case.evidence, found), variant)

    for variant in variants:
        hits = store.search(case.question, case.project, variant, limit=max(ranks), scope=case.scope) if ranks else []
        for rank in ranks:
            note(f"recall@{rank}", hits[:rank], variant)
        for budget in budgets:
            pack = store.pack(case.question, case.project, variant, budget=budget, scope=case.scope)
            shown = store.shown(pack, wanted)
            note(f"recall in {budget} tokens", shown, variant)
            if budget in (1_000, BUDGET):
                note(f"recall in {budget} tokens, shown whole", store.shown(pack, wanted, 1), variant)
            if budget != BUDGET:
                continue
            note_repeats(run, pack, variant, paraphrases)
            if variant == OURS:
                ungated = store.shown(store.pack(case.question, case.project, UNGATED, scope=case.scope), wanted)
                run.note("recall lost to the gate", recall(case.evidence, ungated) - recall(case.evidence, shown))


def note_repeats(run: Run, pack: Json, variant: Variant, paraphrases: Mapping[str, str] | None = None) -> None:
    """By the labelled groups of `paraphrases` (id to group) if there are any, or else by the words shown."""
    if paraphrases:
        repeats = repeats_by_label([paraphrases.get(item["id"], item["id"]) for item in pack["items"]])
    else:
        repeats = repeats_by_words(item["text"] for item in pack["items"])
    for repeat in repeats:
        run.note("items that repeat another", repeat, variant)


def ask_off_topic(run: Run, store: Store, question: str, project: str, *groups: str) -> None:
    quiet = all(item["section"] != "related" for item in store.pack(question, project)["items"])
    run.note("no Related section", quiet)
    for group in groups:
        run.note(f"no Related section: {group}", quiet)


def ask_stale(run: Run, store: Store, question: str, old: str, variants: Sequence[Variant], group: str = "") -> None:
    """Asks in the words of the superseded memory `old`. Any superseded memory that comes back counts against us."""
    project, current = store.memories[old]["project"], newest(store, old)
    for variant in variants:
        hits = store.search(question, project, variant, limit=10)
        items = [item["id"] for item in store.pack(question, project, variant)["items"]]
        stale = any(store.memories.get(found, {}).get("superseded_by") for found in hits + items)
        run.note("current first", current in hits[:1], variant)
        run.note("current in the top 3", current in hits[:3], variant)
        run.note("current in the pack", current in items, variant)
        run.note("old shown as current", stale, variant)
        if group:
            run.note(f"current in the top 3: {group}", current in hits[:3], variant)


def newest(store: Store, memory: str) -> str:
    while successor := store.memories[memory]["superseded_by"]:
        memory = successor
    return memory
