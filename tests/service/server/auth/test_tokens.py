"""Tokens: who gets in, what they may change, who is named as the author, and what stays on the server."""

import json
import stat
from datetime import UTC, datetime, timedelta

import anyio
import httpx
import pytest
from playwright.sync_api import expect
from support.api import Api
from support.browser import chromium, listening, opened
from support.processes import command_line, repository
from support.team_server import client, holder, issue, team_server

from treering.service.server.auth import policy
from treering.service.server.http.middleware.admission import Admission

CHAT = [{"role": "user", "content": "From now on, always keep receipts as PDF files."}]


@pytest.fixture(scope="module")
def owner(tmp_path_factory):
    with team_server(tmp_path_factory.mktemp("team")) as api:
        yield api


def authors(api, node):
    return [change["author"] for change in api.get(f"/history/{node}")["changes"]]


def test_only_probes_and_the_page_itself_answer_without_a_valid_token(owner):
    real = issue(owner, "real")["token"]
    for token in ("", "nonsense", real[:-1] + ("1" if real[-1] == "0" else "0"), "treering_../../config_x"):
        http = client(owner.http.app, token)
        for method, path in (("GET", "/projects"), ("POST", "/mcp"), ("GET", "/metrics"), ("GET", "/nowhere")):
            response = http.request(method, path)
            assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")
        assert all(http.get(path).is_success for path in ("/health", "/ready", "/ui", "/ui/static/main.js"))
    assert client(owner.http.app, real).get("/metrics").is_success


def test_a_body_is_not_read_before_its_sender_is_known(owner):
    sent = []

    async def unwanted(*_):
        raise AssertionError("it went further")

    async def send(message):
        sent.append(message)

    scope = {"type": "http", "method": "POST", "path": "/memories", "headers": [], "app": owner.http.app}
    anyio.run(Admission(unwanted, owner.app.ready, owner.app.tokens, owner.app.config, ""), scope, unwanted, send)
    assert sent[0]["status"] == 401


@pytest.mark.parametrize(
    ("origin", "status"),
    [
        ("http://memory.example", 200),
        ("https://Memory.example:443", 200),
        ("https://memory.example:8443", 403),
        ("https://other.example", 403),
        ("http://127.0.0.1", 403),
        ("null", 403),
    ],
)
def test_any_host_will_do_but_only_its_own_page(owner, origin, status):
    assert owner.http.get("/projects", headers={"Origin": origin}).status_code == status


def test_a_token_confines_where_none_is_required_too(api):
    secret = api.remember("The vault opens at nine.")
    made = issue(api, "visitor", "elsewhere")
    headers = {"Authorization": f"Bearer {made['token']}"}
    assert api.http.get(f"/memories/{secret}", headers=headers).status_code == 404
    assert api.http.get("/projects", headers=headers | {"Host": "memory.example"}).status_code == 400
    assert api.http.get(f"/memories/{secret}", headers={"Authorization": "Basic YTpi"}).is_success
    api.ok("DELETE", "/tokens/visitor")
    assert api.http.get("/projects", headers=headers).status_code == 401


def test_a_token_is_stored_hashed_and_ends_when_it_expires_or_is_revoked(tmp_path):
    moment = [datetime(2026, 3, 2, tzinfo=UTC)]
    with team_server(tmp_path, clock=lambda: moment[0]) as owner:
        assert not owner.app.tokens.any_valid()
        brief, first, second = issue(owner, "brief", days=1), issue(owner, "李雷"), issue(owner, "李雷")
        stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
        for made in (brief, first, second):
            assert client(owner.http.app, made["token"]).get("/projects").is_success
            assert made["token"][-48:].encode() not in stored + owner.http.get("/tokens").content

        moment[0] += timedelta(days=1)
        assert set(owner.refused(409, "DELETE", "/tokens/李雷")["candidates"]) == {first["id"], second["id"]}
        owner.ok("DELETE", f"/tokens/{first['id']}")
        assert owner.app.tokens.any_valid()
        owner.ok("DELETE", "/tokens/李雷")
        for made, why in ((brief, "expired"), (first, "revoked"), (second, "revoked")):
            assert why in client(owner.http.app, made["token"]).get("/projects").json()["cause"]
        (tmp_path / "tokens" / f"{brief['id']}.json").write_text("{")
        assert client(owner.http.app, brief["token"]).get("/projects").status_code == 401
        assert not owner.app.tokens.any_valid()


def test_two_nodes_share_tokens_revocations_and_confinement(tmp_path, database_url):
    with team_server(tmp_path / "a", database_url) as one, team_server(tmp_path / "b", database_url) as two:
        ada = Api(two.app, client(two.http.app, issue(one, "ada", "shop")["token"]))
        secret = one.remember("Salaries are paid on Fridays.", project="payroll")
        own = ada.remember("Tea ships on Fridays.")
        assert ada.search("Fridays", scope="all") == [own]
        assert two.search("salaries", project="payroll") == [secret]
        assert authors(one, own) == ["ada"]
        one.ok("DELETE", "/tokens/ada")
        ada.refused(401, "GET", "/projects")


@pytest.mark.parametrize(
    "body",
    [{"name": "ada"}, {"name": "ada", "projects": ["a"], "all_projects": True}]
    + [{"name": name, "all_projects": True} for name in ("Owner", "treering", "bob (ada)", "")],
)
def test_a_token_needs_a_reach_and_a_name_that_passes_for_no_other(owner, body):
    owner.refused(422, "POST", "/tokens", body)


def test_a_read_token_changes_nothing_but_counts_as_a_hit(owner):
    memory = owner.remember("Invoices are numbered by year.", project="books")
    reader = holder(owner, "reader", "books", access="read")
    for method, path in (
        route.split() for route, permission in policy.PERMISSIONS.items() if permission.name.startswith("WRITE")
    ):
        assert "only reads" in reader.refused(403, method, path)["cause"]
    assert reader.post("/context", messages=CHAT, project="books", session="s")["warnings"]
    owner.app.spool.drain()
    assert reader.search("how are invoices numbered") == [memory]
    assert [each["confidence"] for each in reader.get("/memories")["memories"]] == [0.73]


def test_global_is_written_only_if_granted_and_a_hidden_successor_still_counts(owner):
    old = owner.remember("Builds run on Jenkins.", project="global")
    holder(owner, "plain", "ci").refused(403, "POST", f"/memories/{old}/supersede", {"text": "No", "reason": "no"})
    trusted = holder(owner, "trusted", "ci", "global")
    shared = trusted.post(f"/memories/{trusted.remember('Caches expire weekly.')}/promote")["id"]
    follower = owner.remember("We rely on that.", project="other", links=[shared])
    trusted.ok("DELETE", f"/memories/{shared}")
    assert not owner.app.store.state.targets("links_to", follower)

    # An answer to a challenge can leave a memory of `global` superseded from inside a project.
    with owner.app.store.transaction("answer") as tx:
        tx.link("supersedes", follower, old, at=tx.at, reason="we moved")
    seen = trusted.get(f"/memories/{old}")
    assert (seen["current"], seen["superseded_by"]) == (False, None)
    assert old not in trusted.search("Jenkins builds")
    refusal = trusted.refused(409, "POST", f"/memories/{old}/supersede", {"text": "Again", "reason": "why not"})
    shown = str([refusal, trusted.get(f"/history/{old}"), exported := trusted.get("/export")["text"]])
    assert follower not in shown and "we moved" not in shown
    assert next(line for line in map(json.loads, exported.splitlines()) if line.get("id") == old)["retracted"]


def test_every_record_has_an_author_and_a_token_cannot_take_another_name(owner):
    ada = holder(owner, "ada", "authors")
    plain = ada.post("/memories", text="Signed by the token alone.", project="authors")
    assert (plain["author"], authors(ada, plain["id"])) == (None, ["ada"])
    assert authors(ada, ada.remember("Said to be Bob's.", author="bob")) == ["ada (bob)"]
    assert authors(ada, owner.remember("By nobody in particular.", project="authors")) == ["owner"]
    event = ada.http.post("/events", json={"title": "Sign", "project": "authors"}, headers={"Treering-Author": "owner"})
    ada.post(
        f"/events/{event.json()['id']}/feedback", agent="treering", feedback={"outcome": "With a pen, as ink lasts"}
    )
    assert authors(ada, event.json()["id"]) == ["ada (owner)", "ada (treering)"]

    ada.post("/sessions/queued/messages", project="authors", messages=CHAT, agent="pi", wait=False)
    owner.app.spool.drain()
    assert authors(ada, ada.get("/memories", thread="session:queued")["memories"][0]["id"]) == ["ada (pi)"]
    assert all(record.get("author") for record in owner.app.store.journal.history())


def test_a_project_token_imports_an_export_once_under_new_ids_and_its_own_name(owner, api):
    first = api.add("Choose a host", project="moved")
    api.add(f"Deploy after {first}", first, project="moved")
    files = [{"name": "moved.jsonl", "text": api.get("/export", project="moved")["text"]}]
    mover = holder(owner, "mover", "moved")
    assert [mover.post("/import", project="moved", files=files)["created"] for _ in range(2)] == [2, 0]
    host, deploy = mover.get("/events")["events"]
    assert (deploy["title"], deploy["depends_on"]) == (f"Deploy after {host['id']}", [host["id"]])
    assert set(authors(mover, host["id"])) == {"mover (owner)"}


def test_a_token_never_makes_the_server_look_at_its_own_files(owner, tmp_path):
    folder = repository(tmp_path / "private-checkout")
    (folder / "key.txt").write_text("one")
    owners = owner.remember("The key is in a file.", project="files", files=["key.txt"], root=str(folder))
    (folder / "key.txt").write_text("two")
    assert owner.get(f"/memories/{owners}")["stale_files"] == {"key.txt": "changed"}

    ada = holder(owner, "everywhere")
    assert ada.post(f"/memories/{owners}/confirm")["stale_files"] == {}
    assert "changed" not in ada.recall("where is the key", project="files", root=str(folder))["text"]
    shown = str([ada.get("/export", project="files"), ada.get(f"/history/{owners}"), ada.get("/status")])
    assert not [word for word in (str(folder), "file_hashes", str(owner.app.home.path)) if word in shown]

    ada.remember("A probe.", project="probe", files=[str(folder / "key.txt")], root=str(folder))
    ada.post("/projects", name="probe", root=str(folder))
    ada.post("/import", project="probe", files=[{"name": str(folder / "docs/NOTES.md"), "text": "- Rotate keys."}])
    said = [{"role": "user", "content": f"Always keep secrets in {folder}/key.txt from now on."}]
    for wait in (True, False):
        ada.post(f"/sessions/{wait}/messages", project="probe", messages=said, cwd=str(folder / "src"), wait=wait)
    owner.app.spool.drain()
    state = owner.app.store.state
    stored = state.memories_in("probe")
    assert not state.projects["probe"].root and not any(memory.file_hashes for memory in stored)
    # Had it found the repository, these would be relative to its top.
    assert stored[1].ref == "NOTES.md"
    assert [str(folder) in memory.text for memory in stored[2:]] == [True] * max(len(stored) - 2, 1)


def test_mcp_passes_the_token_on_under_any_host_name(owner):
    secret = owner.remember("The quokka is paid on Fridays.", project="payroll")
    writer, reader = (issue(owner, f"mcp-{access}", "tea", access=access)["token"] for access in ("write", "read"))

    with listening(owner) as url, httpx.Client(base_url=url, trust_env=False) as http:

        def call(token, name, **arguments):
            headers = {"Authorization": f"Bearer {token}", "Host": "memory.example"}
            headers["Accept"] = "application/json, text/event-stream"
            body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
            return http.post("/mcp", json=body, headers=headers).json()["result"]["content"][0]["text"]

        assert call(writer, "remember", text="Tea ships on Fridays.").startswith("Stored")
        assert "only reads" in call(reader, "remember", text="Tea ships on Sundays.")
        found = call(reader, "search", query="Fridays", all_projects=True)
        assert "Tea ships" in found and "quokka" not in found
        assert "No memory" in call(writer, "search", query=secret)
        assert "may not read" in call(writer, "recall", task="Fridays", project="payroll")


@pytest.mark.browser
def test_the_page_signs_in_by_form_or_address_and_out_when_the_token_is_revoked(owner):
    owner.add("Brew the sample", project="page")
    owner.add("Pay the quokka", project="hidden")
    token = issue(owner, "viewer", "page", access="read")["token"]
    with chromium() as browser, listening(owner) as origin, opened(browser, origin, "page") as tab:
        tab.allowed_status = 401
        tab.page.goto(f"{origin}/ui")
        for typed, shown in (("错的", "does not know"), (token, "Brew the sample")):
            tab.page.get_by_label("Token").fill(typed)
            tab.click("Sign in")
            expect(tab.find("main")).to_contain_text(shown)
        expect(tab.find("#project")).not_to_contain_text("hidden")
        tab.click("Sign out")
        expect(tab.page.get_by_label("Token")).to_be_visible()

        tab.page.goto(f"{origin}/ui#token={token}&project=page")
        expect(tab.find("main")).to_contain_text("Brew the sample")
        assert token not in " ".join([tab.page.url, *tab.requests])
        owner.ok("DELETE", "/tokens/viewer")
        expect(tab.find("main")).to_contain_text("is revoked")


@pytest.mark.slow
def test_the_command_manages_tokens_and_the_data_folder_is_private(tmp_path):
    with command_line(tmp_path) as cli:
        token = cli.text("token", "create", "ada", "--project", "shop", "--write", "--also", "global").strip()
        remote = cli.using(TREERING_URL=cli.address.url, TREERING_TOKEN=token, TREERING_PROJECT="shop")
        remote.text("remember", "Tea ships on Mondays.")
        assert "server's owner" in remote.run("token", "create", "more", "--all").err
        assert "ada  writes global, shop  (valid)" in cli.text("token", "list")
        assert "(revoked)" in cli.text("token", "revoke", token)
        assert "revoked" in remote.run("list").err
        cli.text("notes", "--project", "shop")

        def open_to_others():
            return [path for path in (cli.home, *cli.home.rglob("*")) if stat.S_IMODE(path.lstat().st_mode) & 0o077]

        assert (cli.home / "tokens").is_dir() and open_to_others() == []
        cli.text("stop")
        assert open_to_others() == []
