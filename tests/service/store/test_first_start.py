"""The first start, during which the model is still being downloaded."""

import threading
from contextlib import closing

from fastapi.testclient import TestClient
from support.api import Api
from support.fake_encoder import FakeEncoder
from support.processes import wait_until

from treering.service.app import Application
from treering.service.base.home import Home
from treering.service.client.launcher import is_answering
from treering.service.server.http.api import create_api

FACT = "The invoice export runs every night at two and writes one file for each customer"


def test_keywords_answer_during_the_download_and_vectors_and_links_follow(tmp_path, monkeypatch):
    downloaded = threading.Event()

    def load(model, *, runtime, progress):
        progress("downloading the model: 40%")
        downloaded.wait()
        return FakeEncoder()

    monkeypatch.setattr("treering.service.store.maintenance.load_encoder", load)
    with closing(Application(Home(tmp_path))) as app, TestClient(create_api(app), base_url="http://localhost") as http:
        assert not is_answering(http.get("/health").json())
        app.start()
        api = Api(app, http)
        fact, similar = api.remember(FACT), api.remember(f"{FACT} in Europe")
        pack = http.get("/recall", params={"task": "When does the invoice export run?"}).json()
        assert "every night at two" in pack["text"]
        assert "not ready yet (downloading the model: 40%)" in pack["warnings"][0]
        health = http.get("/health").json()
        assert (health["status"], is_answering(health), http.get("/ready").status_code) == ("starting", True, 503)

        downloaded.set()
        app.ready.wait()
        status = api.get("/status")
        assert (status["status"], status["unindexed"], status["notices"]) == ("ok", 0, [])
        wait_until(lambda: app.maintenance.run_tasks() or fact in api.get(f"/memories/{similar}")["related"])
