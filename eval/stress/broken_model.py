"""The stress scenario in which the embedding model fails to load, and later loads again."""

from __future__ import annotations

from pathlib import Path
from random import Random

from treering.eval.stress.oracle import unique_word
from treering.eval.stress.process import ServiceProcess
from treering.eval.stress.sample_store import copy_sample
from treering.eval.stress.scenario import Findings, StressOptions


def run(folder: Path, options: StressOptions) -> Findings:
    """Checks that a service without its model says so and loses no write, and that it catches up afterwards."""
    findings, random = Findings(), Random(f"model {options.seed}")
    store = copy_sample(folder, options.seed, options.cluster)
    model = folder / "model"
    model.mkdir()
    # The export's cache lies in the model cache, which must not keep a note of this one.
    settings = {"TREERING_MODEL": str(model), "HF_HUB_OFFLINE": "1", "HF_HOME": str(folder / "models")}
    with ServiceProcess(store.data, settings=settings) as service:
        status = service.started().get("/status")
        findings.record("health", status["status"])
        findings.expect(status["status"] == "degraded" and status["detail"], "The service does not say what is wrong.")
        before = len(store.oracle.acknowledged)
        for write in store.oracle.remember_many, store.oracle.import_tasks, store.oracle.forget:
            write(service, random)
        reply = store.oracle.remember(service, random)
        findings.record("writes acknowledged", len(store.oracle.acknowledged) - before)
        replies = {
            "a write": reply,
            "a search": service.get("/search", q=unique_word(reply["text"])),
            "a recall": service.get("/recall", task=unique_word(reply["text"])),
        }
        silent = [f"The reply to {name} has no warning." for name, reply in replies.items() if not reply["warnings"]]
        findings.expect_none("replies that do not say so", silent)
        findings.expect_none("lost, or not recalled by keywords and the graph", store.audit(service, indexed=False))
    with ServiceProcess(store.data) as service:
        findings.expect_none("lost or unindexed once the model is back", store.audit(service.started()))
    return findings
