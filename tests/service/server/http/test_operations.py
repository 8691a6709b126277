"""A team's server as its operator sees it: the start, metrics, readiness, the log and the stop."""

import json
import logging
import signal
import socket
import subprocess
import sys
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import httpx
import pytest
from fastapi.routing import APIRoute
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families
from support.api import running
from support.processes import PATIENCE_SECONDS, Cli, command_line, wait_until

from treering.errors import StorageError, TreeringError
from treering.eval.stress import growth
from treering.graph.postgres.database import Unavailable
from treering.service.app import Application
from treering.service.base import limits
from treering.service.base.home import Home
from treering.service.client.session import Session
from treering.service.server import logs
from treering.service.server.http.api import create_api

MARKER = "zanzibar"
ELSEWHERE = "127.0.0.2"
# The real command, in which one use case fails in every way that could quote its input.
FAULTY = """
import logging, sys, threading, warnings
from treering.service.base.config import Config
from treering.service.cli.main import main
from treering.service.memories.memories import Memories

def failing(self, text, project):
    warnings.warn(text)
    logging.getLogger("mcp.server").error(f"Bad input: {text}")
    thread = threading.Thread(target=int, args=(text,))
    thread.start()
    thread.join()
    try:
        Config.model_validate({"port": text})
    except ValueError as error:
        raise KeyError(text) from error

Memories.history = failing
sys.exit(main(sys.argv[1:]))
"""


@dataclass
class Server:
    cli: Cli
    process: subprocess.Popen
    output: Path
    token: str
    owner: httpx.Client

    def log(self):
        *lines, _still_being_written = self.output.read_text().split("\n")
        return [json.loads(line) for line in lines]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("operations")
    with command_line(folder) as cli, (folder / "output").open("w") as output:
        cli.home.mkdir()
        settings = f'host = "{ELSEWHERE}"\nlog_format = "json"\nlog_level = "debug"\nrate_limit = 1\n'
        (cli.home / "config.toml").write_text(f"{settings}shutdown_notice = 2\nshutdown_timeout = 600")
        token = cli.json("token", "create", "ada", "--project", "shop", "--write")["token"]
        helper = cli.address
        assert helper.detached and helper.host == "127.0.0.1" and helper.key
        command = [sys.executable, "-P", "-c", FAULTY, "serve"]
        with subprocess.Popen(command, env=cli.env, stdout=output, stderr=output) as process:
            try:
                wait_until(lambda: process.poll() is not None or ((now := cli.address) and not now.detached))
                address = cli.address
                signed = {"Authorization": f"Bearer {address.key}"}
                options = {"base_url": address.url, "timeout": PATIENCE_SECONDS, "trust_env": False}
                with httpx.Client(headers=signed, **options) as owner:
                    wait_until(lambda: owner.get("/ready").is_success)
                    yield Server(cli, process, folder / "output", token, owner)
            finally:
                process.kill()


def samples(response):
    assert response.headers["content-type"].startswith("text/plain; version=0.0.4")
    families = text_string_to_metric_families(response.text)
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


@pytest.mark.slow
def test_serving_elsewhere_without_a_token_is_refused(tmp_path):
    with command_line(tmp_path) as cli:
        result = cli.run("serve", "--host", ELSEWHERE, "--json")
    assert result.code == 1
    assert "treering token create" in result.err.splitlines()[-1]
    assert "url" not in json.loads(result.out)


@pytest.mark.slow
def test_the_owner_reaches_a_server_elsewhere_and_others_need_a_token(server):
    status = server.cli.json("status")
    assert status["url"].startswith(f"http://{ELSEWHERE}:")
    assert status["backend"] == "Kùzu and LanceDB"
    assert server.cli.address.key not in json.dumps(status)
    anyone = {"Authorization": ""}
    assert server.owner.get("/metrics", headers=anyone).status_code == 401
    assert server.owner.get("/ready", headers=anyone).json() == {"status": "ready"}


@pytest.mark.slow
def test_status_asks_a_remote_server_and_stop_leaves_it_alone(server, tmp_path):
    token = server.cli.json("token", "create", "bo", "--all")["token"]
    remote = Cli(tmp_path / "data", tmp_path).using(TREERING_URL=server.cli.address.url, TREERING_TOKEN=token)
    assert server.cli.address.url in remote.text("status")
    assert "TREERING_URL" in remote.run("stop").err
    assert server.process.poll() is None and not remote.home.exists()


@pytest.mark.slow
def test_a_token_past_its_rate_gets_429_and_the_owner_does_not(server):
    signed = {"Authorization": f"Bearer {server.token}"}
    refusal = wait_until(lambda: (reply := server.owner.get("/projects", headers=signed)).status_code == 429 and reply)
    assert (refusal.headers["Retry-After"], refusal.headers["content-type"]) == ("1", "application/problem+json")
    assert server.owner.get("/ready", headers=signed).is_success
    assert all(server.owner.get("/projects").is_success for _ in range(30))


@pytest.mark.slow
@pytest.mark.parametrize(
    "head", [b"GET /search?q=" + b"a" * limits.URL_BYTES + b" HTTP/1.1\r\n\r\n", b"GET / HTTP/1.1\r\nX: "], ids=range(2)
)
def test_a_long_address_or_header_gets_413(server, head):
    with socket.create_connection((ELSEWHERE, server.cli.address.port), PATIENCE_SECONDS) as connection:
        connection.sendall(head if head.endswith(b"\n") else head.ljust(limits.HEAD_BYTES + 1, b"a"))
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")


@pytest.mark.slow
def test_neither_the_log_nor_the_metrics_hold_what_users_wrote(server):
    http, body = server.owner, {"project": MARKER}
    statuses = [
        http.post("/memories", json=body | {"text": f"{MARKER} is the password"}, headers={"Treering-Author": MARKER}),
        http.post("/memories", json=body | {"text": "x", "kind": MARKER, MARKER: 1}),
        http.post("/memories", content=f'{{"{MARKER}'),
        http.get("/recall", params=body | {"task": MARKER}, headers={"X-Request-Id": MARKER}),
        http.get(f"/events/{MARKER}"),
        http.get(f"/{MARKER}"),
        http.get("/projects", headers={"Authorization": f"Bearer {MARKER}"}),
        http.post("/mcp", json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": MARKER}}),
        http.get(f"/history/{MARKER}", headers={"X-Request-Id": "0123-4567", "Connection": "close"}),
    ]
    assert [reply.status_code for reply in statuses] == [201, 422, 422, 200, 404, 404, 401, 200, 500]
    crash = wait_until(lambda: [line for line in server.log() if line.get("trace", [""])[0] == "KeyError"])[0]
    assert crash["request_id"] == "0123-4567"
    assert "ValidationError" in crash["trace"] and crash["trace"][1].endswith("in failing")
    (line,) = [line for line in server.log() if line.get("request_id") == statuses[4].headers["X-Request-Id"]]
    assert (line["method"], line["route"], line["status"], line["caller"]) == ("GET", "/events/{id}", 404, "owner")
    assert line["duration_ms"] > 0
    written = server.output.read_text() + (server.cli.home / "service.log").read_text() + http.get("/metrics").text
    assert [secret for secret in (MARKER, server.token, server.cli.address.key) if secret in written] == []


@pytest.mark.slow
def test_each_kind_of_input_that_growth_measures_is_taken(server):
    texts = growth.new_texts()
    for number, dimension in enumerate(growth.DIMENSIONS):
        address = server.cli.address
        with closing(Session(address.url, token=address.key, project=f"growth-{number}")) as session:
            assert not dimension.prepare(session, texts, 40 if dimension.unit == "characters" else 3)().get("problems")


def test_growth_tells_quadratic_cost_from_linear():
    usual = growth.Cost(0.1, 5)
    larger = growth.Cost(1.2, 50), growth.Cost(1.2, None), growth.Cost(9, 50), growth.Cost(1.2, 450)
    assert [growth.is_steep(usual, large) for large in larger] == [False, False, True, True]


@pytest.mark.slow
def test_a_stop_warns_the_balancer_and_finishes_what_is_in_flight(server):
    """It ends the module's server, so it is the last to use it."""
    address = server.cli.address
    body = json.dumps({"project": "shop", "text": "Sent while the server was stopping"}).encode()
    head = f"POST /memories HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {address.key}\r\nContent-Length: {len(body)}"

    def readiness():
        with suppress(httpx.TransportError):
            reply = server.owner.get("/ready")
            return reply.status_code, reply.json()["status"]

    with socket.create_connection((address.host, address.port), PATIENCE_SECONDS) as connection:
        connection.sendall(f"{head}\r\n\r\n".encode() + body[:10])
        wait_until(lambda: samples(server.owner.get("/metrics"))["treering_requests_in_flight",] == 2)
        server.process.send_signal(signal.SIGTERM)
        seen = set()
        wait_until(lambda: seen.add(readiness()) or None in seen)
        assert (503, "draining") in seen
        connection.sendall(body[10:])
        assert connection.recv(4096).startswith(b"HTTP/1.1 201")
    assert server.process.wait(PATIENCE_SECONDS) == 0
    assert server.log()[-1]["message"] == "Stopped"
    assert "Sent while the server was stopping" in (server.cli.home / "journal.jsonl").read_text()


def test_metrics_count_requests_by_route_and_follow_the_store(api):
    before = samples(api.http.get("/metrics"))
    api.event(api.add("Migrate the orders"))
    api.remember("Prices are stored as cents")
    api.refused(404, "GET", "/events/nothing")
    after = samples(api.http.get("/metrics"))

    def rise(*series):
        return after[series] - before.get(series, 0)

    assert [rise("treering_requests_total", "GET", "/events/{id}", status) for status in ("200", "404")] == [1, 1]
    assert rise("treering_request_seconds_count", "GET", "/events/{id}") == 2
    assert rise("treering_events") == rise("treering_memories") == 1
    assert rise("treering_journal_position") >= 2
    assert after["treering_model_state", "ok"] == 1
    assert sys.platform != "linux" or after["process_resident_memory_bytes",] > 10**7


def test_a_service_that_is_starting_is_not_ready(tmp_path):
    with (
        closing(Application(Home(tmp_path))) as app,
        TestClient(create_api(app), base_url="http://localhost") as http,
    ):
        reply = http.get("/ready")
    assert (reply.status_code, reply.json()) == (503, {"status": "starting"})


def test_a_request_builds_only_the_routes_of_its_path(api):
    new = create_api(api.app)
    with TestClient(new, base_url="http://localhost") as http:
        assert http.get("/events", params={"project": api.project}).is_success
        built = {route.path for route in new.routes if isinstance(route, APIRoute) and "path" in vars(route)}
        assert built == {"/events"}
        assert http.put("/search").status_code == 405


def test_a_write_that_loses_the_database_after_its_commit_does_not_pass_for_refused(tmp_path, database_url):
    lost = Unavailable("The database cannot be reached.", "Check that it runs.")
    with running(tmp_path, database_url) as api:
        with patch.object(api.app.linker, "index_and_link", side_effect=lost):
            reply = api.http.post("/memories", json={"project": "shop", "text": "Prices are whole cents"})
        assert (reply.status_code, reply.json()["uncertain"], api.get("/memories")["total"]) == (503, True, 1)
        with patch.object(api.app.store, "catch_up", side_effect=lost):
            assert "uncertain" not in api.http.post("/memories", json={"project": "shop", "text": "More"}).json()


def test_a_node_is_ready_only_while_it_can_catch_up(tmp_path, database_url, monkeypatch):
    def down():
        raise TreeringError("The database cannot be reached.")

    with running(tmp_path, database_url) as node:
        assert node.get("/status")["backend"].startswith("PostgreSQL")
        with monkeypatch.context() as patch:
            patch.setattr(node.app.store, "catch_up", down)
            reply = node.http.get("/ready")
            assert (reply.status_code, reply.json()) == (503, {"status": "no database"})
            assert node.http.get("/metrics").is_success
        assert node.get("/ready") == {"status": "ready"}


@pytest.mark.parametrize(
    ("logger", "template", "value", "shown"),
    [
        ("treering", "It failed: %s", ValueError(MARKER), "It failed: ValueError"),
        ("treering", "It failed: %s", OSError(28, "No space", MARKER), "It failed: OSError (No space)"),
        ("treering", "It failed: %s", StorageError("The disk is full."), "It failed: The disk is full."),
        ("treering", "Reading %s", "a\nERROR forged", "Reading a ERROR forged"),
        ("psycopg.pool", "error connecting in %s", MARKER, "error connecting in ..."),
        ("other", f"{MARKER} %s", MARKER, "other reported something at place.py:1."),
    ],
)
def test_a_line_of_text_shows_only_what_is_safe(logger, template, value, shown):
    record = logging.LogRecord(logger, logging.WARNING, "place.py", 1, template, (value,), None)
    assert logs.TextLines().format(record).partition(" WARNING ")[2] == shown
