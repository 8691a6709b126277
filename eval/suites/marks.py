"""A scripted user marks what a hook shows for half of the questions: the answer useful, and two others noisy."""

from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from treering.eval import datasets, locomo
from treering.eval.corpus import Corpus
from treering.eval.run import SuiteRun
from treering.eval.scratch_service import serving
from treering.eval.variants import OURS, Variant
from treering.service.client.session import Session

_UNMARKED = Variant("no marks")
_CONVERSATIONS, _PASSAGES, _NOISY_EACH = 2, 120, 2
_sessions = count()


class Prompt(NamedTuple):
    """A question, with the refs of what answers it."""

    text: str
    project: str
    answers: frozenset[str]


def measure(run: SuiteRun) -> None:
    """Sends every question as a prompt before and after the marks, and again once they are taken back."""
    talks = locomo.conversations(run.data)[:_CONVERSATIONS]
    turns = [m for m in datasets.conversations(run.data).memories if m["project"] in {talk.name for talk in talks}]
    asked = [Prompt(question.text, talk.name, question.evidence) for talk in talks for question in talk.questions]
    _measure(run, "LoCoMo", Corpus("marked-conversations", turns), asked)
    passages = datasets.cmrc(run.data).memories[:_PASSAGES]
    rows = [row for row in datasets.cmrc_questions(run.data) if row["gold"] in {m["ref"] for m in passages}]
    asked = [Prompt(row["question"], datasets.CMRC, frozenset([row["gold"]])) for row in rows]
    _measure(run, "CMRC", Corpus("marked-passages", passages), asked)


def _measure(run: SuiteRun, name: str, corpus: Corpus, prompts: list[Prompt]) -> None:
    prompts = random.Random(0).sample(prompts, min(len(prompts), run.sample or len(prompts)))
    marked = prompts[: len(prompts) // 2]
    with _store(run, corpus) as session:
        ids = {(m["project"], m["ref"]): m["id"] for page in session.pages("/memories") for m in page["memories"]}
        answers = {p: {ids[p.project, ref] for ref in p.answers} for p in prompts}
        before = {prompt: _shown(session, prompt) for prompt in run.each(f"{name} before", prompts)}
        useful = set().union(*(answers[prompt] for prompt in marked))
        noisy = {p: [item for item in before[p] if item not in useful][:_NOISY_EACH] for p in marked}
        for prompt in marked:
            for verdict, items in ("useful", answers[prompt]), ("noisy", noisy[prompt]):
                for item in items:
                    session.transport.request("PUT", f"/marks/{item}", body={"mark": verdict, "prompt": prompt.text})
        every_noisy = set().union(*noisy.values())
        for prompt in run.each(f"{name} after", prompts):
            group = "marked prompts" if prompt in marked else "new prompts"
            for variant, shown in (_UNMARKED, before[prompt]), (OURS, _shown(session, prompt)):
                found = len(answers[prompt].intersection(shown)) / len(answers[prompt])
                run.record(f"{name}, {group}: answer shown", found, variant)
                run.record(f"{name}, {group}: other items", len(set(shown) - answers[prompt]), variant)
                run.record(
                    f"{name}, {group}: noisy items", len(every_noisy.intersection(shown) - answers[prompt]), variant
                )
                if answers[prompt] & every_noisy:
                    run.record(f"{name}, answer shown though noisy for another prompt", found, variant)
        for item in useful | every_noisy:
            session.transport.request("DELETE", f"/marks/{item}")
        for prompt in run.each(f"{name} unmarked", prompts):
            run.record("as before, once the marks are taken back", _shown(session, prompt) == before[prompt])


@contextmanager
def _store(run: SuiteRun, corpus: Corpus) -> Iterator[Session]:
    """A hook's request reinforces what it shows, so this store is never cached."""
    with (
        TemporaryDirectory() as folder,
        serving(run.home(Path(folder))) as service,
        closing(Session(service.url)) as session,
    ):
        corpus.write(session, run.progress)
        yield session


def _shown(session: Session, prompt: Prompt) -> list[str]:
    asked = {"session": f"s{next(_sessions)}", "project": prompt.project, "prompt": prompt.text}
    return list(session.post("/injections", **asked, log=False)["items"])
