"""PEPs and architecture decision records, asked for by the title of one that has been superseded."""

from __future__ import annotations

from treering.eval import datasets
from treering.eval.asking import ask_stale
from treering.eval.run import Run
from treering.eval.variants import FLAT, lacking


def measure(run: Run) -> None:
    variants = run.variants(*FLAT, *lacking("supersede"))
    for name, corpus in (("PEPs", datasets.peps(run.data)), ("ADRs", datasets.adrs(run.data))):
        with run.open(corpus) as store:
            for link in run.each(name, corpus.supersessions):
                old = store.id(link["project"], link["old"])
                text = store.memories[old]["text"]
                title = text.partition("\n")[0] if name == "PEPs" else datasets.title(text)
                ask_stale(run, store, title, old, variants, name)
