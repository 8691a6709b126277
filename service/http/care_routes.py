"""The route that checks the store as a whole."""

from fastapi import FastAPI

from treering.service.care import examining
from treering.service.care.aside import Aside
from treering.service.care.findings import Examination, Examined
from treering.service.core import Treering


def add(app: FastAPI, core: Treering) -> None:
    core.part(Aside)

    @app.post("/doctor", tags=["store"])
    def examine_store(request: Examination) -> Examined:
        """The service's share of `treering doctor`. It reads the whole journal and every vector."""
        return examining.examine(core, request)
