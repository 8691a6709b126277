"""The command line, run as a process against one real service."""

import codecs
import json
import os
import pty
import subprocess
import sys

import pytest
from support.processes import git, repository

from treering.service.cli.registry import COMMANDS

HEAVY = {"fastapi", "kuzu", "lancedb", "numpy", "onnxruntime", "pydantic", "rich", "sentence_transformers", "torch"}
ISSUES = "".join(
    json.dumps(issue, ensure_ascii=False) + "\n"
    for issue in (
        {"id": "x-1", "title": "选择数据库", "status": "closed", "close_reason": "使用 Postgres，因为需要行级安全"},
        {"id": "x-2", "title": "编写登录页面", "dependencies": [{"depends_on_id": "x-1", "type": "blocks"}]},
    )
)


@pytest.fixture
def cli(anywhere, tmp_path):
    """In a folder of its own, and so in a project of its own."""
    return anywhere.inside(tmp_path)


def titles(cli, *words):
    return [event["title"] for event in cli.json("list", *words)["events"]]


def test_a_whole_story_in_json(cli):
    assert cli.json("init", "shop", "--goal", "Sell tea")["goal"] == "Sell tea"
    database = cli.json("add", "Choose a database", "-a", "Has row-level security", "-p", "P1")
    assert (database["project"], database["priority"]) == ("shop", 1)
    login = cli.json("add", "Login", "page")
    assert cli.json("dep", "add", "login", "database")["blocked_by"] == [database["id"]]
    form, cookie = cli.json("split", "login", "Form", "Cookie", "--in-order")["parts"]
    assert cli.json("edit", "cookie", "--title", "Session cookie")["depends_on"] == [form]

    taken = cli.json("next", "--claim", "--agent", "mei")
    assert (taken["event"]["id"], taken["event"]["agent"]) == (database["id"], "mei")
    lost = cli.run("report", "doing", "database", "--agent", "bo", "--json")
    assert (lost.code, json.loads(lost.out)["holder"]) == (1, "mei")
    done = cli.json("report", "done", "database", "MySQL", "-c", "Use utf8mb4", "--rejected", "Mongo: no joins")
    assert (done["status"], done["constraints"]) == ("done", ["Use utf8mb4"])

    newer = cli.json("supersede", "database", "Postgres", "--reason", "we need row-level security")
    assert [version["text"] for version in cli.json("history", newer["id"])["versions"]] == ["MySQL", "Postgres"]
    assert cli.json("show", login["id"])["built_on_superseded"][0]["id"] == done["outcome_id"]
    assert cli.json("search", "MySQL")["hits"][0]["id"] == newer["id"]
    rule = cli.json("remember", "Never log passwords", "-p", "0", "-t", "auth,logs")
    assert (rule["priority"], rule["tags"]) == ("P0", ["auth", "logs"])
    pack = cli.json("recall", "Form", "--budget", "500")
    assert (pack["event"], pack["items"][0]["id"]) == (form, rule["id"])
    assert "Postgres" in pack["text"] and pack["tokens"] <= 500

    assert cli.json("edit", rule["id"], "-p", "2")["priority"] == "P2"
    assert cli.json("forget", rule["id"])["forgotten"] is True
    assert cli.json("report", "abandoned", cookie, "Tokens will do")["reason"] == "Tokens will do"
    assert cli.json("report", "todo", cookie)["status"] == "todo"
    assert cli.json("dep", "remove", cookie, form)["depends_on"] == []
    assert titles(cli, "--status", "ready") == ["Form", "Session cookie"]
    assert cli.json("projects")["current"] == cli.json("status")["project"] == "shop"


def test_output_in_a_pipe_is_plain_and_hints_stay_off_stdout(cli):
    first = cli.json("add", "Design \x1b[31mthe API")["id"]
    second = cli.json("add", "Build it", "--after", first)["id"]
    split = cli.text("split", second, "Routes")
    part = cli.json("show", "Routes")["id"]
    listed = cli.run("list")
    assert listed.out.splitlines()[1:] == [
        f"[!] {second}  Build it  waits for {first}",
        f"    [!] {part}  Routes  waits for {first}",
    ]
    assert split.splitlines() == listed.out.splitlines()[1:]
    assert "3 events" in listed.err
    for words in (["list"], ["show", first], ["next"], ["recall", second], ["search", "API"], ["history", first]):
        result = cli.run(*words)
        assert (f"[{first[:7]} " if words[0] == "recall" else first) in result.out
        assert not {"\x1b", "\r"} & set(result.out + result.err)


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_a_terminal_gets_colour_unless_it_is_declined(cli, no_color, coloured):
    screen, device = pty.openpty()
    with cli.using(TERM="xterm", NO_COLOR=no_color).start("add", "Paint", stdout=device) as process:
        process.wait()
    shown = os.read(screen, 4096)
    os.close(screen), os.close(device)
    assert b"Paint" in shown
    assert (b"\x1b[" in shown) == coloured


def test_a_reader_that_leaves_early_causes_no_complaint(cli):
    with cli.start("add", "Unread") as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 0


def test_history_says_what_each_change_was(cli):
    event = cli.json("add", "Draft")["id"]
    cli.text("edit", event, "--title", "Final")
    other = cli.json("add", "Review", "--after", event)["id"]
    changes = [line.split("  ")[-1] for line in cli.text("history", event).splitlines()[1:]]
    assert changes == ["created", "title: Final", f"{other} waits for {event}"]


def test_names_are_ids_prefixes_refs_titles_or_their_parts(cli):
    event = cli.json("add", "Rotate the signing keys", "--ref", "SEC-7")["id"]
    other = cli.json("add", "Rotate the logs")["id"]
    for name in (event, event[:9], "SEC-7", "rotate the SIGNING keys", "signing"):
        assert cli.json("show", name)["id"] == event
    vague = cli.run("show", "Rotate")
    assert vague.code == 1
    assert event in vague.err and other in vague.err


def test_supersede_finds_the_memory_when_an_open_event_shares_its_words(cli):
    cli.text("add", "Tune the timeout")
    old = cli.json("remember", "The timeout is 30 s")["id"]
    assert cli.json("supersede", "timeout", "The timeout is 60 s", "-r", "slow disks")["supersedes"][0]["id"] == old


@pytest.mark.parametrize("part", ["e", "release"])
def test_forget_wants_more_than_a_part_of_a_title(cli, part):
    cli.text("add", "Tag the release")
    assert "Nothing was forgotten" in cli.run("forget", part).err
    assert titles(cli) == ["Tag the release"]
    cli.text("forget", part, "--yes")
    assert titles(cli) == []


def test_text_comes_from_stdin_and_may_begin_with_a_dash(cli):
    assert cli.json("remember", stdin="第一行\r\nsecond\r\n".encode())["text"] == "第一行\nsecond"
    assert cli.json("remember", "--force is never safe")["text"] == "--force is never safe"
    assert cli.json("remember", "--", "--json")["text"] == "--json"


def test_an_ascii_locale_keeps_the_text(cli):
    plain = cli.using(LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    assert plain.json("add", "Zoë 的账单")["title"] == "Zoë 的账单"
    assert "Zo" in plain.text("list")


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (["lst"], 2, "Did you mean `treering list`?"),
        (["add"], 2, "See `treering add --help`"),
        (["add", " "], 2, "The title is missing"),
        (["add", "Task", "--parent", "nobody"], 1, "is called 'nobody'"),
        (["remember", "Text", "--kind", "rumour"], 2, "--kind: input should be 'fact'"),
        (["remember", "Text", "--created-at", "someday"], 2, "--created-at: 'someday' is not a date"),
        (["recall", "Task", "--budget", "0"], 2, "See `treering recall --help`"),
        (["report", "finished", "Task"], 2, "'finished' is not a state"),
        (["show", "e000000000000"], 1, "e000000000000"),
        (["import", "missing.jsonl"], 1, "There is no file or folder missing.jsonl"),
        (["import", "."], 1, "There is nothing to import"),
        (["demo", "--project", "other"], 2, "Use auth or billing"),
    ],
)
def test_an_error_is_one_line_and_a_problem_in_json(cli, words, code, message):
    result = cli.run(*words, "--json")
    assert result.code == code
    assert result.err.startswith("error: ") and result.err.count("\n") == 1
    assert message in result.err
    assert message in json.loads(result.out)["detail"]


def test_a_cycle_is_refused_with_its_path(cli):
    cli.text("add", "Hen")
    cli.text("add", "Egg", "--after", "Hen")
    result = cli.run("dep", "Hen", "on", "Egg")
    assert (result.code, result.out) == (1, "")
    assert '"Hen" →' in result.err and '"Egg" →' in result.err


def test_worktrees_share_a_project_and_namesakes_do_not(cli, tmp_path):
    first, namesake = repository(tmp_path / "a" / "app"), repository(tmp_path / "b" / "app")
    git(first, "worktree", "add", tmp_path / "feature")
    (tmp_path / "feature" / "src").mkdir()
    project = cli.inside(first).json("add", "In the first")["project"]
    assert cli.inside(tmp_path / "feature" / "src").json("add", "In its worktree")["project"] == project
    assert cli.inside(namesake).json("add", "In the namesake")["project"] != project
    assert titles(cli.inside(first)) == ["In the first", "In its worktree"]
    assert titles(cli.inside(namesake)) == ["In the namesake"]
    assert titles(cli.inside(namesake), "--project", project) == titles(cli.inside(first))


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(codecs.BOM_UTF8 + ISSUES.encode(), id="bom"),
        pytest.param(ISSUES.replace("\n", "\r\n").encode(), id="crlf"),
        pytest.param(ISSUES.encode("utf-16"), id="utf-16"),
        pytest.param(ISSUES.encode("utf-16-be"), id="utf-16-unmarked"),
        pytest.param(ISSUES.encode("gbk"), id="gbk"),
    ],
)
def test_import_reads_files_as_people_save_them(cli, data):
    (cli.cwd / "issues.jsonl").write_bytes(data)
    report = cli.json("import", "issues.jsonl")
    assert (report["created"], report["edges"], report["problems"]) == (2, 1, [])
    is_guessed = data in (ISSUES.encode("gbk"), ISSUES.encode("utf-16-be"))
    assert bool(report["warnings"]) == is_guessed
    assert "选择数据库 → 使用 Postgres，因为需要行级安全" in cli.text("recall", "x-2")


def test_import_of_a_repository_reports_bad_lines_and_changes_nothing_the_second_time(cli):
    (cli.cwd / ".beads").mkdir()
    (cli.cwd / ".beads" / "issues.jsonl").write_text(ISSUES + '{"id": "x-3", "tit', encoding="utf-8")
    first = cli.run("import", ".")
    assert "2 created, 1 edge, 1 problem" in first.out
    assert "issues.jsonl line 3: not valid JSON" in first.err
    assert "2 unchanged." in cli.text("import", "-", stdin=ISSUES.encode())


def modules_after(cli, *commands):
    script = (
        "import json, sys; from treering.service.cli.main import main\n"
        "for words in json.loads(sys.argv[1]):\n"
        "    try: code = main(words)\n"
        "    except SystemExit as end: code = end.code\n"
        "    assert code == 0, words\n"
        "print(json.dumps(list(sys.modules)))"
    )
    command = [sys.executable, "-P", "-c", script, json.dumps(commands)]
    result = subprocess.run(command, cwd=cli.cwd, env=cli.env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    *printed, modules = result.stdout.splitlines()
    return "\n".join(printed), {name.partition(".")[0] for name in json.loads(modules)}


def test_help_covers_every_command_and_loads_nothing_heavy(cli):
    printed, modules = modules_after(cli, ["--help"], *([name, "--help"] for name in COMMANDS))
    assert [name for name in COMMANDS if f"usage: treering {name} " not in printed] == []
    assert printed.count("[--json]") == len(COMMANDS) + 1
    assert not modules & HEAVY


def test_warm_calls_load_nothing_heavy(cli):
    printed, modules = modules_after(cli, ["remember", "Tea is green"], ["recall", "tea"], ["list"], ["status"])
    assert printed.count("Tea is green") == 2
    assert not modules & {*HEAVY, "httpx"}
