"""A team's server that requires tokens, and its members, each with a data folder of their own."""

import asyncio
import json
import socket
import sys
from contextlib import closing
from urllib.parse import parse_qs, urlsplit

import mcp
import pytest
from support.processes import Cli, command_line, git, repository, wait_until
from support.scripted_server import scripted

from treering import Client, errors
from treering.service.base import limits
from treering.service.base.home import Home
from treering.service.base.server_url import Server
from treering.service.client.session import Session
from treering.service.hooks import outbox_sender
from treering.service.hooks.payloads import read
from treering.service.hooks.session_files import SessionFiles
from treering.service.local.outbox import Outbox

RULE = "From now on, always run the linter before you commit."


@pytest.fixture(scope="module")
def owner(tmp_path_factory):
    with command_line(tmp_path_factory.mktemp("server")) as plain:
        cli = plain.using(TREERING_REQUIRE_TOKENS=1)
        with cli.start("serve", stdout=None, stderr=None) as process:
            try:
                wait_until(lambda: cli.address or process.poll())
                cli.text("projects")
                yield cli
            finally:
                process.terminate()


def server_for(owner, project, access="write"):
    with closing(Session(home=owner.home)) as session:
        made = session.post("/tokens", name=f"{project}-{access}", access=access, projects=[project])
    return Server(owner.address.url, made["token"])


@pytest.fixture
def project(request):
    return request.node.name[5:40]


@pytest.fixture
def server(owner, project):
    return server_for(owner, project)


@pytest.fixture
def member(server, project, tmp_path):
    cli = Cli(tmp_path / "data", repository(tmp_path / "clone"))
    yield cli.using(TREERING_URL=server.url, TREERING_TOKEN=f"{server.token}\n", TREERING_PROJECT=project)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not {path.name for path in files} & {"launch.lock", "journal.jsonl"}
    assert not [path for path in files if server.token.encode() in path.read_bytes()]


@pytest.fixture
def client(server, project):
    with Client(server.url, token=server.token, project=project) as client:
        yield client


def said(client):
    return sorted(memory.text for memory in client.iter_memories() if memory.thread)


def write_turns(path, *turns):
    with path.open("a") as file:
        for prompt, answer in turns:
            for role, text in ("user", prompt), ("assistant", answer):
                if text:
                    print(json.dumps({"type": role, "message": {"role": role, "content": text}}), file=file)


def turn(number):
    return f"Please rename the module number {number}.", f"I renamed the module number {number} and its tests."


def capture(home, url, project, **fields):
    """What a hook leaves, without the sender that it would start."""
    outbox = Outbox(Home(home), url)
    payload = {"hook_event_name": "Stop", "session_id": "s/1 一", "cwd": str(home)} | fields
    SessionFiles(outbox.home, read("claude", payload), project).record()
    return outbox


def hook(cli, event, agent="claude", **fields):
    payload = {"hook_event_name": event, "session_id": "s1", "cwd": str(cli.cwd)} | fields
    return cli.text("hook", agent, stdin=json.dumps(payload).encode())


@pytest.mark.slow
def test_commands_use_the_server_and_keep_this_machines_paths_out_of_it(member, client):
    (member.cwd / "src").mkdir()
    stored = member.inside(member.cwd / "src").json("remember", "Prices are integer cents.", "--file", "money.py")
    assert client.memory(stored["id"]).files == ["src/money.py"]
    assert "integer cents" in member.text("recall", "--file", member.cwd / "src/money.py")
    assert "integer cents" in member.text("export", "--project", client.project)
    assert member.json("init", "--goal", "Sell tea")["goal"] == "Sell tea"
    assert member.json("status").items() >= {"status": "ok", "url": member.env["TREERING_URL"], "unsent": 0}.items()


@pytest.mark.slow
def test_refusals_say_why(member, server):
    for words in (["notes"], ["watch", "."], ["stop"]):
        assert "TREERING_URL names the server" in member.run(*words).err
    assert json.loads(member.run("--json", "list", "--project", "other").out)["status"] == 403
    wrong = member.using(TREERING_TOKEN=server.token[:-4] + "0000")
    refused = wrong.run("--json", "list")
    assert json.loads(refused.out)["status"] == 401 and server.token[:-4] not in refused.out + refused.err
    assert wrong.json("status")["status"] == "refused"


@pytest.mark.slow
def test_the_python_client_follows_the_variables(member, server, monkeypatch):
    for name, value in member.env.items():
        monkeypatch.setenv(name, value)
    with Client() as client:
        assert client.remember("Tea is sold by the gram.", files=["/a/b/c.py"], root="/a").files == ["b/c.py"]
        with pytest.raises(errors.InvalidInput, match="on this machine"):
            client.watch(".")
    with Client(server.url, token="") as stranger, pytest.raises(errors.Unauthorized):
        stranger.projects()


@pytest.mark.slow
def test_two_clones_import_one_file(member, client, tmp_path):
    other = member.inside(repository(tmp_path / "second"))
    for cli, tool in (member, "pip"), (other, "uv"):
        git(cli.cwd, "remote", "add", "origin", "git@example.invalid:team/shop.git")
        (cli.cwd / "CLAUDE.md").write_text(f"# Tools\n\n- Always install the packages with {tool}.\n")
        cli.text("import", "CLAUDE.md")
    (memory,) = [memory for memory in client.iter_memories() if not memory.superseded_by]
    assert "with uv" in memory.text and memory.ref.startswith("CLAUDE.md") and str(tmp_path) not in memory.source


@pytest.mark.slow
def test_a_deleted_file_is_noticed_and_an_import_undone_from_afar(member, client, tmp_path):
    (member.cwd / "CLAUDE.md").write_text("- Install the packages with pip.\n")
    (tmp_path / "chats").mkdir()
    (tmp_path / "chats/chat.json").write_text('[{"role": "user", "content": "Always answer in pirate speak."}]')
    member.text("import", ".", tmp_path / "chats", "--no-history")
    (member.cwd / "CLAUDE.md").rename(member.cwd / "AGENTS.md").write_text("- Release on Mondays.\n")
    member.text("import", ".", "--no-history")
    member.text("imports", "undo", tmp_path / "chats")
    assert [memory.text for memory in client.iter_memories() if memory.current] == ["Release on Mondays."]


@pytest.mark.slow
def test_the_page_is_opened_with_the_token_which_is_not_printed(member, server, tmp_path_factory):
    browser = tmp_path_factory.mktemp("browser") / "open"
    browser.write_text('#!/bin/sh\nprintf %s "$1" > "$0.tmp" && mv "$0.tmp" "$0.url"\n')
    browser.chmod(0o755)
    shown = member.using(BROWSER=browser).run("ui")
    assert shown.out.startswith(f"{server.url}/ui#") and server.token not in shown.out + shown.err
    wait_until(browser.with_suffix(".url").exists)
    assert parse_qs(urlsplit(browser.with_suffix(".url").read_text()).fragment)["token"] == [server.token]


@pytest.mark.slow
def test_mcp_on_stdio(member, client):
    async def remember():
        words = ["-P", "-m", "treering", "mcp"]
        door = mcp.StdioServerParameters(command=sys.executable, args=words, env=member.env, cwd=member.cwd)
        async with mcp.Client(door) as agent:
            await agent.call_tool("remember", {"text": "Tea is kept dry.", "files": [str(member.cwd / "tea.py")]})

    asyncio.run(remember())
    assert [(memory.text, memory.files) for memory in client.iter_memories()] == [("Tea is kept dry.", ["tea.py"])]


@pytest.mark.slow
def test_executors_reach_the_server_and_forget_clears_their_logs(member, client):
    event = client.add_event("Weigh the tea")
    script = f"""echo $TREERING_TOKEN; {sys.executable} -P -m treering remember "The scale shows grams." >&2
        echo '{{"result": "done", "outcome": "Weighed with '$TREERING_TOKEN'"}}'"""
    (member.cwd / "work.sh").write_text(script)
    member.text("run", "--executor", "sh work.sh")
    assert client.event(event.id).outcome == "Weighed with [redacted-token]"
    assert list(member.home.glob("runs/logs/*.log"))
    member.text("forget", client.resolve("The scale shows"))
    assert not list(member.home.glob("runs/logs/*.log"))


@pytest.mark.slow
def test_what_the_server_shortened_can_be_shown(member):
    log = "".join(f"line {number} of the build\n" for number in range(3000))
    history = {"messages": [{"role": "user", "content": log}], "budget": 1000}
    (handle,) = json.loads(member.text("compress", "--history", stdin=json.dumps(history).encode()))["handles"]
    assert member.text("compress", "--show", handle, "--lines", "1501") == "line 1500 of the build\n"


@pytest.mark.slow
def test_hooks_carry_one_members_session_to_anothers(member, client, server, tmp_path):
    write_turns(tmp_path / "t.jsonl", (RULE, ""))
    hook(member, "Stop", transcript_path=str(tmp_path / "t.jsonl"), last_assistant_message="Understood, I will.")
    hook(member, "AfterAgent", "gemini", session_id="g", prompt=turn(1)[0], prompt_response=turn(1)[1])
    wait_until(lambda: not Outbox(Home(member.home), server.url).waiting())
    assert set(turn(1)) <= set(said(client)) and not Home(member.home).spool.exists()
    other = member.using(TREERING_HOME=tmp_path / "other")
    assert "run the linter" in wait_until(lambda: hook(other, "SessionStart", session_id="s2"))


@pytest.mark.slow
def test_a_growing_transcript_is_stored_once(server, client, tmp_path):
    transcript = tmp_path / "t.jsonl"

    def stop(**fields):
        outbox = capture(tmp_path, server.url, client.project, transcript_path=str(transcript), **fields)
        assert outbox_sender.send(outbox, server) and not outbox.waiting(), outbox.problem()

    write_turns(transcript, turn(1), (turn(2)[0], ""))
    stop(last_assistant_message=turn(2)[1])
    write_turns(transcript, ("", turn(2)[1]), turn(3))
    stop()
    stop(hook_event_name="SessionEnd")
    transcript.unlink()
    write_turns(transcript, turn(4), turn(3))
    stop()
    assert said(client) == sorted(text for number in range(1, 5) for text in turn(number))


@pytest.mark.slow
def test_captures_wait_for_their_own_server_and_a_token_for_their_project(owner, server, client, tmp_path):
    transcript = tmp_path / "t.jsonl"
    write_turns(transcript, turn(1), ("Connect with postgres://app:hunter2hunter2@db/shop please", server.token))
    with scripted((502, "Bad gateway", {})) as elsewhere:
        outbox = capture(tmp_path, elsewhere.url, client.project, transcript_path=str(transcript))
        assert not outbox_sender.send(outbox, Server(elsewhere.url, server.token))
        assert outbox.waiting() == 1 and "502" in outbox.problem()
        transcript.unlink()
        foreign = capture(tmp_path, server.url, "foreign", prompt=turn(2)[0])
        capture(tmp_path, server.url, client.project, prompt=turn(3)[0])
        outbox_sender.send(foreign, server)
        assert said(client) == [turn(3)[0]] and foreign.waiting() == 1
        outbox_sender.send(foreign, server_for(owner, "foreign"))
        assert not foreign.waiting() and not foreign.problem()
        assert outbox_sender.send(outbox, Server(elsewhere.url)) and not outbox.waiting()
    first, again = (body.decode() for body in elsewhere.bodies)
    assert first == again and turn(1)[1] in first and "hunter2" not in first and server.token not in first


def test_only_what_is_new_is_sent_and_in_batches_that_fit(tmp_path, monkeypatch):
    transcript = tmp_path / "t.jsonl"
    write_turns(transcript, *map(turn, range(90)))
    output = "".join(f"ok {number}\n" for number in range(4000)) + "1 failed"
    with transcript.open("a") as file:
        call = {"type": "tool_use", "id": "c", "name": "Bash", "input": {"command": "pytest"}}
        for role, block in (
            ("assistant", call),
            ("user", {"type": "tool_result", "tool_use_id": "c", "content": output}),
        ):
            print(json.dumps({"type": role, "message": {"role": role, "content": [block]}}), file=file)
    monkeypatch.setattr(limits, "BODY_BYTES", 4_000)

    def prompts():
        outbox_sender.send(capture(tmp_path, server.url, "shop", transcript_path=str(transcript)), Server(server.url))
        messages = [message for body in server.bodies for message in json.loads(body)["messages"]]
        assert any(message.get("content", "").endswith("1 failed") for message in messages)
        server.bodies.clear()
        return [message["content"] for message in messages if message.get("role") == "user"]

    with scripted() as server:
        assert prompts() == [turn(number)[0] for number in range(90)]
        write_turns(transcript, turn(90))
        assert prompts() == [turn(89)[0], turn(90)[0]]


def test_a_damaged_or_invalid_capture_holds_up_no_other(tmp_path):
    with scripted((422, {"cause": "Not valid."}, {})) as server:
        for number in (1, 2):
            outbox = capture(tmp_path, server.url, "shop", prompt=turn(number)[0])
        (outbox.home.spool / "0.json").write_text('{"project": "shop", "session": "s", "messages": [1]}')
        (outbox.home.spool / "00.json").write_bytes(b"\xff{")
        assert outbox_sender.send(outbox, Server(server.url)) and not outbox.waiting()
    assert turn(2)[0] in server.bodies[1].decode() and len(list(outbox.home.path.glob("*/*.refused"))) == 2


@pytest.mark.slow
def test_a_hung_server_does_not_stall_a_hook_and_the_opening_stays_due(member):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        assert hook(member.using(TREERING_URL=url), "SessionStart") == ""
    assert list(Outbox(Home(member.home), url).home.path.glob("hooks/*.owed"))


@pytest.mark.slow
def test_the_demo_stays_in_its_scratch_folder(member):
    member.home.mkdir()
    with scripted() as team:
        database = f"postgresql://127.0.0.1:{team.server_port}/team"
        Home(member.home).config.write_text(f'database_url = "{database}"\nport = {team.server_port}\n')
        assert member.using(TREERING_URL=team.url, TREERING_DATABASE_URL=database).json("demo")["pack"]["items"]
    assert not team.heard
