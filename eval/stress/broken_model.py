"""The model fails to load, and later loads again."""

from __future__ import annotations

from pathlib import Path
from random import Random

from treering.eval.stress.plan import Findings, Plan
from treering.eval.stress.process import Process
from treering.eval.stress.sample import sample
from treering.eval.stress.witness import word


def run(folder: Path, plan: Plan) -> Findings:
    found, random = Findings(), Random(f"model {plan.seed}")
    store = sample(folder, plan.seed)
    model = folder / "model"
    model.mkdir()
    # The export's cache lies in the model cache, which must not keep a note of this one.
    settings = {"TREERING_MODEL": str(model), "HF_HUB_OFFLINE": "1", "HF_HOME": str(folder / "models")}
    with Process(store.data, settings=settings) as service:
        status = service.started().get("/status")
        found.note("health", status["status"])
        found.expect(status["status"] == "degraded" and status["detail"], "The service does not say what is wrong.")
        before = len(store.witness.acknowledged)
        for write in store.witness.remember_many, store.witness.import_tasks, store.witness.forget:
            write(service, random)
        reply = store.witness.remember(service, random)
        found.note("writes acknowledged", len(store.witness.acknowledged) - before)
        replies = {
            "a write": reply,
            "a search": service.get("/search", q=word(reply["text"])),
            "a recall": service.get("/recall", task=word(reply["text"])),
        }
        silent = [f"The reply to {name} has no warning." for name, reply in replies.items() if not reply["warnings"]]
        found.expect_none("replies that do not say so", silent)
        found.expect_none("lost, or not recalled by keywords and the graph", store.audit(service, indexed=False))
    with Process(store.data) as service:
        found.expect_none("lost or unindexed once the model is back", store.audit(service.started()))
    return found
