"""Every parser of ours, on bad input: it gives a result or a clean error, never hangs, and reads back what it wrote."""

import itertools
import json
from contextlib import closing, suppress
from datetime import UTC, date, datetime

import pytest
from support.fuzz import fuzz, json_lines, prose, refrain, spoilt, warped
from support.notes import folder, save, settle, stepped
from support.transcripts import agent, tool, user

from treering.errors import InvalidInput, StorageError
from treering.graph.embedded.high_water_mark import mark_path
from treering.graph.embedded.journal import FileJournal, encode_line
from treering.service.base.text_files import decode
from treering.service.features.importers import entries
from treering.service.features.notes import markup
from treering.service.features.sharing import change_files
from treering.service.hooks import jsonc, payloads
from treering.service.hooks.agents import AGENTS
from treering.service.runner import executor_output
from treering.service.store.link_index import links_in
from treering.service.text import statements, turn_features
from treering.service.text.compression import tool_output
from treering.service.text.date_ranges import date_ranges_in
from treering.service.text.markdown import parse_markdown
from treering.service.text.redaction import redact
from treering.service.text.sanitize import clean
from treering.service.text.times import parse_time

AT = "2024-05-06T07:08:09Z"
MARKDOWN = {
    "CLAUDE.md": "---\nglobs: *.ts\n---\n# Rules\n\n- Never push to main\n- 必须写测试\n\n## Build\n```sh\nmake\n```\n",
    "docs/adr/0002-queue.md": "---\nstatus: superseded by ADR-3\n---\n# 2. Queue\n\nDate: 2024-05-06\n\n"
    "## Status\n\nSupersedes [1](0001-a.md)\n\n## Considered Options\n\n* Kafka\n\n## Decision\n\nUse Redis.\n",
    "MEMORY.md": "## [P0] Deploys\n- Date: 2024-05-06\n- Tags: a, b\n- Confidence: inferred\nSee [[Queue]].\n\n"
    "## 2024-05-07 10:00\n<!-- 2024-05-07 10:00:00 [ab12] -->\n#decision [[db]] 改用 Postgres\n",
}
ISSUES = [
    {"id": "bd-1", "title": "Plan", "status": "closed", "close_reason": "duplicate of bd-2", "closed_at": AT},
    {"id": "bd-2", "title": "Build", "priority": 1, "labels": ["a"], "created_at": AT, "updated_at": AT}
    | {"dependencies": [{"depends_on_id": "bd-1", "type": "blocks"}], "comments": [{"text": "Hm", "created_at": AT}]},
    {"id": "bd-3", "title": "Part", "status": "in_progress", "assignee": "ann", "acceptance_criteria": "- [ ] works"}
    | {"dependencies": [{"depends_on_id": "bd-2", "type": "parent-child"}]},
]
MESSAGES = [
    user("From now on always use pnpm."),
    *tool("Bash", {"command": "make", "file_path": "/repo/a.py"}, "error: no rule", failed=True),
    agent(None) | {"tool_calls": [{"id": "c", "function": {"name": "edit", "arguments": '{"path": "a.py"}'}}]},
    {"role": "tool", "tool_call_id": "c", "content": "ok"},
    agent([{"type": "text", "text": "We chose Redis because it is there."}]),
]
TRANSCRIPTS = [
    MESSAGES,
    [{"type": m["role"], "sessionId": "s", "cwd": "/repo", "timestamp": AT, "message": m} for m in MESSAGES],
    [
        {"type": "session_meta", "payload": {"id": "s", "cwd": "/repo"}},
        {
            "type": "response_item",
            "payload": {"type": "function_call", "name": "shell", "arguments": '{"command": []}'},
        },
        *({"type": "response_item", "timestamp": AT, "payload": {"type": "message", **m}} for m in MESSAGES),
    ],
    [
        {"type": "session", "id": "s", "cwd": "/repo"},
        *({"type": "message", "id": f"{n + 1}", "parentId": f"{n}", "message": m} for n, m in enumerate(MESSAGES)),
    ],
]
FEEDBACK = [
    {"result": "done", "outcome": "Redis", "constraints": ["One node"], "rejected": [{"option": "A", "reason": "B"}]},
    {"status": "split", "into": ["One", {"title": "Two", "depends_on": ["One"], "priority": 1, "acceptance": ["x"]}]},
    {"result": "blocked", "events": [{"title": "First"}], "depends_on": ["First"], "lessons": ["Ask"]},
    {"result": "challenge", "decision": "Redis", "reason": "Gone", "question": "Which?"},
]
ENVELOPES = [
    {"type": "result", "subtype": "success", "result": json.dumps(FEEDBACK[0]), "structured_output": FEEDBACK[0]},
    {"type": "item.completed", "item": {"type": "agent_message", "text": "Done", "command": "make"}},
    {"type": "message_end", "message": agent([{"text": "Done", "name": "Bash", "input": {"command": "ls"}}])},
    {"response": "Done", "stats": {}, "error": {"message": "No"}},
]
SETTINGS = (
    '// Mine\r\n{\n  "hooks": {"Stop": [1, {"a": "//"},], /* kept */ "b": null},\n  "名": [true, 0.5] // end\n}\n'
)

# Each with the errors that its callers expect.
READERS = {
    "outline": (parse_markdown, ()),
    "jsonc": (jsonc.Document, ValueError),
    "markup": (markup.parse, ()),
    "escape": (markup.escape, ()),
    "day": (entries.parse_day, ()),
    "tags": (entries.parse_tags, ()),
    "time": (parse_time, ValueError),
    "periods": (lambda text: date_ranges_in(text, date(2024, 2, 29)), ()),
    "links": (links_in, ()),
    "clean": (clean, ()),
    "particulars": (
        lambda text: (statements.adds_nothing(text, text[1:]), statements.substitution_prefix(text, text[1:])),
        (),
    ),
    "speech": (
        lambda text: (
            turn_features.closing_question(text),
            turn_features.ends_with_question(text),
            turn_features.mentions_time(text),
        ),
        (),
    ),
    "compress": (lambda text: tool_output.compress(text, 60), ()),
    "answer": (
        lambda text: executor_output.extract_feedback(executor_output.parse_reply(text).text),
        executor_output.NoFeedback,
    ),
}


@pytest.mark.parametrize("name", READERS)
def test_any_text_is_read_or_refused(name):
    read, errors = READERS[name]

    def check(text):
        with suppress(errors):
            read(text)

    fuzz(300, lambda random: prose(random, random.choice([3, 30])), check)
    fuzz(4, lambda random: refrain(random, 20_000), check)
    for opening in "[", '{"a":', "> ", "- ":
        check(opening * 3000)


def test_a_spoilt_journal_is_whole_or_says_what_it_lost(tmp_path):
    path = tmp_path / "journal.jsonl"
    with closing(FileJournal(path)) as journal:
        list(journal.replay())
        for number in range(4):
            journal.append("add", "安", datetime(2024, 5, 6, tzinfo=UTC), [{"op": "put", "id": f"a\n\u2028{number}"}])
    with closing(FileJournal(path)) as journal:
        records = list(journal.replay())
    content, mark = path.read_text(), mark_path(path).read_bytes()

    def check(text):
        path.write_bytes(text.encode())
        mark_path(path).write_bytes(mark)
        try:
            with closing(FileJournal(path)) as journal:
                read = list(journal.replay())
        except StorageError:
            assert path.read_bytes() == text.encode()
        else:
            assert read == records or (read == records[:-1] and "acknowledged write is lost" in journal.notices[0])

    def with_true_checksums(random):
        lines = [json.loads(line[9:]) for line in content.split("\n")[:-1]]
        at = random.randrange(len(lines))
        lines[at] = warped(random, lines[at])
        with suppress(ValueError):  # a lone surrogate cannot be written
            return b"".join(map(encode_line, lines))
        return b""

    def opens_or_refuses(data):
        path.write_bytes(data)
        mark_path(path).unlink(missing_ok=True)
        with suppress(StorageError), closing(FileJournal(path)) as journal:
            assert all(isinstance(record["ops"], list) for record in journal.replay())

    fuzz(200, lambda random: spoilt(random, content), check)
    fuzz(100, with_true_checksums, opens_or_refuses)


def test_settings_are_kept_as_written_and_read_back_as_changed():
    def check(given):
        text, random = given
        try:
            document = jsonc.Document(text)
        except ValueError:
            return
        assert document.with_value(document.value) == text or document.value == {}
        changed = json.dumps(warped(random, document.value))
        if "NaN" not in changed:
            assert jsonc.Document(document.with_value(json.loads(changed))).value == json.loads(changed)

    fuzz(1500, lambda random: (spoilt(random, SETTINGS) if random.random() < 0.6 else SETTINGS, random), check)


def test_an_outline_keeps_every_word():
    def check(text):
        read = parse_markdown(text)
        kept = "".join(section.title + section.body for section in read.sections)
        assert read.front or kept.count("word") == text.count("word")

    fuzz(500, lambda random: clean(prose(random)), check)


def test_an_entry_of_a_page_is_read_back():
    def check(text):
        page = markup.page([markup.entry("Title", text, "fact", "m000000000007")], ["1"])
        block = markup.parse(page).blocks[0]
        assert (block.id, block.sections) == ("m000000000007", [markup.PageSection("Title", text, 2)])

    fuzz(1000, lambda random: clean(prose(random)).strip(), check)


def test_redaction_settles_and_finds_a_key_in_any_company():
    key = "treering_0a1b2c3d_" + "4e5f6a7b" * 6

    def check(text):
        assert redact(once := redact(text)) == once and key not in once

    fuzz(1000, lambda random: f"{prose(random, 12)} {key} {prose(random, 12)}", check)


def test_any_bytes_are_decoded_or_refused_and_marked_text_comes_back():
    def check(given):
        text, encoding, noise = given
        plain = text.replace("\r\n", "\n").replace("\r", "\n")
        assert decode(text.encode(encoding), "a.md").text == plain
        with suppress(InvalidInput):
            assert "\r" not in decode(noise + text.encode("gb18030"), "a.md").text

    fuzz(
        60,
        lambda r: (f"#{prose(r)}", r.choice(["utf-8-sig", "utf-16", "utf-32"]), r.randbytes(r.choice([0, 5]))),
        check,
    )


def test_any_hook_payload_is_read_or_ignored():
    payload = {"hook_event_name": "Stop", "session_id": "s", "cwd": "/repo", "transcript_path": "~/t.jsonl"}
    payload |= {"workspace_roots": ["/repo"], "prompt": "Hi", "last_assistant_message": "Done", "source": "resume"}

    def check(given):
        for name in AGENTS if isinstance(given, dict) else ():
            if call := payloads.read(name, given):
                assert call.session and json.dumps(call, ensure_ascii=False).encode()

    fuzz(500, lambda random: warped(random, payload), check)
    assert payloads.read("cursor", payload | {"cwd": "", "workspace_roots": ["/a\ud800"]}).cwd == "/a?"


def test_any_output_of_an_executor_gives_feedback_or_the_reason():
    def check(text):
        assert isinstance(executor_output.current_activity(text.encode()), str)
        with suppress(executor_output.NoFeedback):
            assert isinstance(executor_output.extract_feedback(executor_output.parse_reply(text).text), dict)
        assert executor_output.extract_feedback(f"{text}\n{json.dumps(FEEDBACK[0])}")

    fuzz(500, lambda random: json_lines(random, random.sample(ENVELOPES + FEEDBACK, 2)), check)


def test_any_json_is_compressed_to_json():
    def check(value):
        text = json.dumps([value] * 5)
        assert len(tool_output.compress(text, 300)) <= len(text)

    fuzz(200, lambda random: warped(random, MESSAGES), check)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """Of its own, since it is left full of nonsense. The journal that results must still open."""
    path = tmp_path_factory.mktemp("fuzzed") / "data"
    with stepped(path) as api:
        api.numbers = itertools.count()
        yield api
    with stepped(path) as api:
        assert api.get("/status")["notices"] == []


@pytest.fixture
def plan(service):
    """A small project with one of everything."""
    service.project = f"plan-{next(service.numbers)}"
    first = service.add("Pick a queue", acceptance=["It is fast"], description="For jobs")
    service.done(first, "Redis", constraints=["One node"], rejected=["Kafka"])
    service.add("Wire it", first, parent=service.add("Jobs"), tags=["infra"])
    service.supersede(service.remember("Retry twice", kind="decision", about=[first]), "Retry thrice", "Flaky")
    service.remember("See [[Retries]]", kind="fact", heading="Note", thread="t", tags=["a"])
    return service


def send(api, path, **body):
    """Whatever it holds, it is taken, or refused with a cause and without a change."""
    body = {"project": f"fuzz-{next(api.numbers)}"} | body
    known = len(api.app.store.state.events), len(api.app.store.state.memories)
    response = api.http.post(path, content=json.dumps(body))
    if not response.is_success:
        assert response.status_code in (404, 409, 413, 422) and response.json()["cause"], response.text
        assert known == (len(api.app.store.state.events), len(api.app.store.state.memories))
    else:
        assert api.recall("queue", project=body["project"], peek=True)["tokens"] <= 2000
    return response.is_success


def send_file(api, name, text):
    return send(api, "/import", files=[{"name": name, "text": text}], wait=False)


@pytest.mark.parametrize("name", MARKDOWN)
def test_any_markdown_is_imported_or_refused(service, name):
    fuzz(15, lambda random: spoilt(random, MARKDOWN[name]), lambda text: send_file(service, name, text))


def test_any_ledger_of_confidence_is_imported_or_refused(service):
    record = {"title": "Deploys", "confidence": 0.8, "priority": "P0", "last_accessed": AT, "ttl": "9d", "file": "a/b"}

    def check(ledger):
        files = {"MEMORY.md": MARKDOWN["MEMORY.md"], "confidence-db.json": json.dumps(ledger)}
        return send(
            service, "/import", files=[{"name": name, "text": text} for name, text in files.items()], wait=False
        )

    fuzz(15, lambda random: warped(random, {"memories": {"main:Deploys": record}}), check)


def test_any_task_graph_is_imported_or_refused(service):
    fuzz(25, lambda random: json_lines(random, ISSUES), lambda text: send_file(service, "issues.jsonl", text))


def test_any_transcript_is_imported_or_refused(service):
    fuzz(25, lambda r: json_lines(r, r.choice(TRANSCRIPTS)), lambda text: send_file(service, "s.jsonl", text))


@pytest.mark.parametrize("path", ["/sessions/s/messages", "/context"])
def test_any_messages_are_taken_or_refused(service, path):
    fuzz(20, lambda random: warped(random, MESSAGES), lambda messages: send(service, path, messages=messages))


def test_any_plan_is_taken_or_refused(service):
    text = (
        "# Shop\n\n- [ ] Pick a queue\n  - [x] Compare: Redis\n- Wire it (after: Pick a queue)\n\n1. 上线\n2. Watch\n"
    )
    fuzz(20, lambda random: spoilt(random, text), lambda spoilt: send(service, "/plan", text=spoilt))


def test_any_feedback_counts_or_is_a_failed_attempt(service):
    def check(feedback):
        project = f"feedback-{next(service.numbers)}"
        event = service.add("Wire it", project=project)
        return send(service, f"/events/{event}/feedback", project=project, feedback=feedback)

    fuzz(25, lambda random: warped(random, random.choice(FEEDBACK)), check)


def renumbered(api, text, known):
    """With new ids and another project, so that the store takes it for news."""
    number = next(api.numbers)
    for name in known:
        text = text.replace(name, f"{name[0]}{number:06d}{name[7:]}")
    return text.replace(api.project, f"copy-{number}")


def ids_of(api):
    return [node["id"] for kind in ("events", "memories") for node in api.get(f"/{kind}", project=api.project)[kind]]


def test_any_export_is_imported_or_refused(plan):
    text, known = plan.get("/export", project=plan.project)["text"], ids_of(plan)

    def make(random):
        return json_lines(random, [json.loads(line) for line in renumbered(plan, text, known).splitlines()])

    fuzz(25, make, lambda text: send_file(plan, "export.jsonl", text))
    plan.get("/export")


def test_any_change_files_are_merged_or_reported(plan):
    text = json.dumps([json.loads(file) for file in plan.post("/sync", project=plan.project)["write"].values()])
    known = ids_of(plan)

    def make(random):
        bodies = json.loads(renumbered(plan, text, known))
        at = random.randrange(len(bodies))
        records = [body["record"] for body in bodies]
        bodies[at] = warped(random, bodies[at])
        # Named by their content, as a faulty writer would, so that they get past the checksum.
        return {
            f"{r[-2:]}/{r}.{change_files.digest_of(b)}.json": json.dumps(b)
            for r, b in zip(records, bodies, strict=True)
        }

    fuzz(20, make, lambda files: send(plan, "/sync", files=files))


def test_any_edit_of_a_page_is_read_without_a_failure(plan, caplog):
    def edit(random):
        page = random.choice(sorted(folder(plan).rglob("*.md")))
        return page, spoilt(random, page.read_text(errors="replace"))

    def check(given):
        save(*given)
        settle(plan)
        assert not [record for record in caplog.records if record.exc_info], caplog.text
        plan.recall("Wire it", peek=True)

    fuzz(15, edit, check)
