"""What may not be recorded reaches no file, by whichever way a turn comes."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from support.api import running
from support.transcripts import agent, claude, files_with, say, spool, texts, tool, user

from treering.service.base.home import Home
from treering.service.base.server_url import Server
from treering.service.cli.main import main
from treering.service.client import private_turns
from treering.service.hooks import payloads
from treering.service.hooks.call_screen import is_capture_off, screened
from treering.service.hooks.outbox_batches import queue_batches
from treering.service.hooks.session_files import SessionFiles
from treering.service.local.outbox import Outbox, queued
from treering.service.local.pauses import Pauses, is_excluded

SECRET = "Zanzibar"
TOLD, ECHO = f"Dana is moving to {SECRET} in March", f"I see: {SECRET} will be her new home."
BEFORE, AFTER = "The invoices are rendered by the billing worker", "The refunds are sent by the payout worker"
ANSWER = "I have read that worker and its tests."
PRIVATE = [f"Off the record, don't remember this: {TOLD}", f"<Private>{TOLD}", f"这个别记：{TOLD}"]


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with running(tmp_path_factory.mktemp("data")) as api:
        yield api


@pytest.fixture
def api(service, tmp_path):
    service.project = tmp_path.name
    yield service
    Pauses(service.app.home).resume(None)


class Agent:
    """Writes a transcript and calls the hooks as an agent does. It checks the data folder after each call."""

    def __init__(self, home, project, folder, name="claude", session="s1", spool=None):
        self.home, self.project, self.folder, self.name, self.spool = home, project, folder, name, spool or home
        self.session, self.transcript = f"{project}-{session}", folder / f"{session}.jsonl"
        self.no_hooks = False

    def hook(self, event, **fields):
        fields |= {"session_id": self.session, "cwd": str(self.folder), "transcript_path": str(self.transcript)}
        call = payloads.read(self.name, {"hook_event_name": event, **fields})
        call = screened(self.home, call, is_off=self.no_hooks or is_capture_off(self.home, call, self.project))
        assert SECRET not in call.prompt
        if not self.no_hooks:
            SessionFiles(self.spool, call, self.project).record()
        assert leaks(self.home) == []

    def write(self, *messages):
        with self.transcript.open("a") as file:
            file.write(claude(*messages, cwd=str(self.folder), sessionId=self.session))

    def turn(self, prompt, answer=ANSWER):
        self.hook("UserPromptSubmit", prompt=prompt)
        self.write(user(prompt), agent(answer))
        self.hook("Stop", last_assistant_message=answer, **({"prompt": prompt} if self.name == "gemini" else {}))


def leaks(home):
    found = []
    for path in home.path.rglob("*"):
        try:
            found += [path] if SECRET.lower().encode() in path.read_bytes().lower() else []
        except (FileNotFoundError, IsADirectoryError):
            continue
    return found


def captured(api):
    api.app.spool.drain()
    assert leaks(api.app.home) == []
    return set(texts(api, author="user", kind="note"))


@pytest.mark.parametrize(("name", "prompt"), [*zip(["claude", "gemini", "cursor"], PRIVATE, strict=True)])
def test_a_private_turn_is_left_out_with_its_answer_and_later_echoes(api, tmp_path, name, prompt):
    session = Agent(api.app.home, api.project, tmp_path, name)
    session.turn(BEFORE)
    session.turn(prompt, ECHO)
    assert captured(api) == {BEFORE}
    session.turn(AFTER, f"The payout worker retries twice. As Dana is moving to {SECRET}, ask Lee.")
    assert captured(api) == {BEFORE, AFTER}
    assert "The payout worker retries twice. [private]" in texts(api)


def test_the_answer_is_withheld_when_no_hook_saw_the_prompt(api, tmp_path):
    session = Agent(api.app.home, api.project, tmp_path)
    session.write(user(BEFORE), agent(ANSWER), user(PRIVATE[0]))
    session.hook("Stop", last_assistant_message=ECHO)
    assert captured(api) == {BEFORE}


@pytest.mark.parametrize("wait", [True, False])
def test_a_private_turn_that_comes_in_several_requests(api, wait):
    say(api, user(f"{BEFORE}. <private>{TOLD}</private>"), wait=wait)
    say(api, *tool("Bash", {"command": f"pytest -k {SECRET}"}, f"Error: {SECRET}", failed=True), wait=wait)
    say(api, agent(ECHO), wait=wait)
    say(api, user("Let's go off the record."), agent("All right."), user(TOLD), agent(ECHO), wait=wait)
    say(api, user(f"And {SECRET} is warm all year"), wait=wait)
    say(api, user(f"Back on the record. {AFTER}"), agent(ANSWER), wait=wait)
    assert captured(api) == {f"{BEFORE}.", f"Back on the record. {AFTER}"}


def test_a_turn_that_the_next_one_takes_back_is_not_stored(api):
    say(api, user(BEFORE), agent(ANSWER), user(TOLD), agent(ECHO), user("Forget I said that."), user(AFTER))
    assert captured(api) == {BEFORE, AFTER}


def test_remember_leaves_private_parts_out(api):
    assert api.post("/memories", project=api.project, text=f"{BEFORE}. <private>{TOLD}")["text"] == f"{BEFORE}."
    refusal = api.refused(422, "POST", "/memories", {"project": api.project, "text": f"<private>{TOLD}</private>"})
    assert "<private> tags" in refusal["detail"] and leaks(api.app.home) == []


def test_the_plan_leaves_private_parts_out(api):
    hidden = f"<private>{TOLD}</private>"
    event = api.add(f"Move the data {hidden}", description=hidden)
    api.done(event, f"Moved. {hidden}", constraints=[f"Keep the dump. {hidden}"])
    assert "Keep the dump." in texts(api) and leaks(api.app.home) == []


def test_a_private_name_is_cut_from_later_answers_until_the_user_says_it(api):
    say(api, user(PRIVATE[0]), agent(ECHO), user(BEFORE), agent(f"I have read that worker. {SECRET} is far away."))
    assert captured(api) == {BEFORE} and "I have read that worker. [private]" in texts(api)
    say(api, user("The next release is due in March"), agent("That leaves March for the tests."))
    assert "That leaves March for the tests." in texts(api)


def test_no_original_is_kept_of_a_private_turn(api):
    def log(word):
        return tool("Bash", {"command": "make"}, "\n".join(f"{word} step {n} compiled" for n in range(900)))

    history = [user(BEFORE), *log("public"), user(PRIVATE[0]), *log(SECRET), agent(ECHO), user(AFTER)]
    reply = api.post("/context", project=api.project, session="s1", messages=history, budget=2000)
    assert len(reply["handles"]) == 1 and files_with(api, "public step 899")
    assert captured(api) == {BEFORE, AFTER}


@pytest.mark.parametrize("how", ["no hooks", "pause", "pause of all"])
def test_turns_made_with_capture_off_stay_out_of_a_resumed_forked_or_imported_session(api, tmp_path, how):
    session, pauses = Agent(api.app.home, api.project, tmp_path), Pauses(api.app.home)
    session.turn(BEFORE)
    session.no_hooks = how == "no hooks"
    if not session.no_hooks:
        pauses.pause(api.project if how == "pause" else None)
    session.turn(f"{TOLD}, says {how}", ECHO)
    session.hook("UserPromptSubmit", prompt=f"Is {SECRET} warm, {how}?")
    session.write(user(f"Is {SECRET} warm, {how}?"))
    session.no_hooks = False
    pauses.resume(None)
    session.write(agent(ECHO))
    session.hook("Stop", last_assistant_message=ECHO)
    session.turn(AFTER)
    fork = Agent(api.app.home, api.project, tmp_path, session="fork")
    fork.transcript.write_text(session.transcript.read_text().replace(session.session, fork.session))
    fork.hook("Stop")
    api.post("/import", project=api.project, files=[{"name": "copy.jsonl", "text": session.transcript.read_text()}])
    assert captured(api) == {BEFORE, AFTER}


def test_a_transcript_that_is_written_after_the_last_hook_without_capture(api, tmp_path):
    session = Agent(api.app.home, api.project, tmp_path)
    session.no_hooks = True
    session.hook("UserPromptSubmit", prompt=f"{SECRET} is far")
    session.hook("Stop")
    session.write(user(f"{SECRET} is far"), agent(ECHO))
    session.no_hooks = False
    session.hook("SessionStart", source="resume")
    session.turn(AFTER)
    assert captured(api) == {AFTER}


def test_a_capture_that_is_still_waiting_when_a_turn_without_hooks_begins(api, tmp_path):
    session = Agent(api.app.home, api.project, tmp_path)
    session.no_hooks = True
    session.hook("UserPromptSubmit", prompt=f"{SECRET} has two islands")
    session.transcript.write_text(claude(user(f"{SECRET} has two islands"), timestamp=datetime.now(UTC).isoformat()))
    spool(api, session.transcript, session.session)
    assert captured(api) == set()


def test_a_pause_covers_its_project_and_its_time_even_without_hooks(api):
    pauses = Pauses(api.app.home)
    pauses.pause("another")
    say(api, user(BEFORE), agent(ANSWER))
    pauses.pause(api.project)
    say(api, user(TOLD), agent(ECHO))
    during = datetime.now(UTC)
    pauses.resume(api.project)
    assert [pause.project for pause in pauses.lasting()] == ["another"]
    say(api, user(BEFORE), agent(ANSWER), user(TOLD), agent(ECHO))
    text = claude(user(f"{SECRET} is warm"), timestamp=during.isoformat(), sessionId="s2")
    text += claude(user(AFTER), timestamp=(during + timedelta(minutes=1)).isoformat(), sessionId="s2")
    api.post("/import", project=api.project, files=[{"name": "s2.jsonl", "text": text}])
    assert captured(api) == {BEFORE, AFTER}


def test_nothing_private_waits_for_a_server_or_is_sent_to_it(tmp_path):
    home, server = Home(tmp_path / "data"), Server("https://memory.example")
    outbox = Outbox(home, server.url)
    session = Agent(home, "shop", tmp_path, spool=outbox.home)

    def batch():
        for path in queued(outbox.home.spool):
            queue_batches(outbox, path, server)

    session.turn(BEFORE)
    session.turn(PRIVATE[0], ECHO)
    Pauses(home).pause("shop")
    session.turn(f"{SECRET} is warm", ECHO)
    batch()
    Pauses(home).resume("shop")
    session.turn(AFTER, f"Dana is moving to {SECRET}.")
    batch()
    sent = "".join(path.read_text() for path in queued(outbox.batches))
    assert BEFORE in sent and AFTER in sent and leaks(home) == []

    summary = json.dumps({"type": "summary", "summary": TOLD})
    imported = private_turns.screened_transcript(home, "shop", f"{session.transcript.read_text()}{summary}\n")
    assert BEFORE in imported and AFTER in imported and session.session in imported and SECRET not in imported
    history = [user(BEFORE), agent(ANSWER), user(PRIVATE[1])]
    assert SECRET not in json.dumps(private_turns.screened_messages(home, "shop", "s9", history))
    assert private_turns.screened_messages(home, "shop", "s9", [agent(ECHO)]) == []
    assert private_turns.unsent_context(home, {"messages": history})["messages"] == history
    assert private_turns.unsent_context(home, {"messages": history[:2]}) is None


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("TREERING_HOME", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)

    def run(*words):
        status = main([*map(str, words), "--json"])
        out = capsys.readouterr().out
        return status or json.loads(out)

    return run


def test_pause_and_resume_need_no_service_and_show_in_status(run):
    assert run("pause", "--project", "shop") and run("status")["capturing"]
    assert not run("status", "--project", "shop")["capturing"]
    assert not run("pause")["capturing"]
    assert [pause["project"] for pause in run("status")["paused"]] == ["shop", None]
    assert run("resume", "--project", "shop") == 1
    assert run("resume")["paused"] == [] and run("status")["running"] is False


def test_an_excluded_folder_is_neither_captured_nor_imported(run, tmp_path):
    home, folder, tree = Home(), tmp_path / "clients [2026]" / "acme", tmp_path / "worktree"
    for path, text in {folder / ".git/HEAD": "", folder / ".git/w/HEAD": "", folder / ".git/w/commondir": ".."}.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    tree.mkdir()
    (tree / ".git").write_text(f"gitdir: {folder}/.git/w")
    (tmp_path / "link").symlink_to(folder)
    assert run("exclude", "clients [2026]/", "work-*")["excluded_folders"] == [str(folder.parent), f"{tmp_path}/work-*"]
    assert all(is_excluded(home, each) for each in (folder / "src", tree, tmp_path / "link", tmp_path / "work-1/a"))
    assert not any(is_excluded(home, each) for each in (tmp_path, f"{folder.parent}-old"))

    session = Agent(home, "acme", folder)
    session.turn(TOLD, ECHO)
    assert queued(home.spool) == []
    assert private_turns.screened_transcript(home, "acme", claude(user(TOLD), cwd=str(folder))) is None
    visited = claude(user(BEFORE)) + claude(user(f"{SECRET} is warm"), agent(ECHO), cwd=str(folder))
    assert BEFORE in (kept := private_turns.screened_transcript(home, "acme", visited)) and SECRET not in kept
    assert run("exclude", "--remove", folder) == 1
    assert len(run("exclude", "--remove", folder.parent)["excluded_folders"]) == 1 and not is_excluded(home, folder)
