import json

import pytest
from support.api import section
from support.imports import import_path, write


def issue(ref, title, *edges, **fields):
    dependencies = [{"issue_id": ref, "depends_on_id": other, "type": kind} for kind, other in edges]
    return {
        "id": ref,
        "title": title,
        "created_at": "2026-01-12T14:04:19.023232322Z",
        "dependencies": dependencies,
    } | fields


ISSUES = [
    issue(
        "x-3", "Write the importer", ("blocks", "x-2"), ("parent-child", "x-1"), status="in_progress", assignee="bot"
    ),
    issue(
        "x-1", "Import 账单", status="open", acceptance_criteria="- [ ] Totals match\n- [ ] No duplicates", priority=0
    ),
    issue(
        "x-2",
        "Pick a CSV parser",
        status="closed",
        close_reason="The standard csv module",
        closed_at="2026-01-13T09:00:00-08:00",
    ),
    issue("x-4", "Parse with regexes", ("supersedes", "x-2"), status="closed"),
    issue("x-5", "Importer", ("duplicates", "x-3"), status="closed", close_reason="Filed twice"),
    issue("x-6", "Read Excel", ("parent-child", "x-1"), status="closed", close_reason="Won't fix: nobody sends it"),
    issue("x-7", "Deleted", status="tombstone"),
    issue("x-8", "Tidy", status="closed", close_reason="Duplicate helpers merged", comments=[{"text": "See the wiki"}]),
    {"_type": "memory", "key": "k"},
]


def lines(records):
    return "\n".join(json.dumps(record, ensure_ascii=False) for record in records) + "\n"


def load(api, text):
    return api.post("/import", project=api.project, files=[{"name": "issues.jsonl", "text": text}])


def by_ref(api):
    return {event["ref"]: event for event in api.get("/events", project=api.project)["events"]}


@pytest.mark.parametrize(
    "text",
    [lines(ISSUES), "\ufeff" + lines(ISSUES).replace("\n", "\r\n\r\n"), json.dumps(ISSUES, indent=2)],
    ids=["plain", "windows", "array"],
)
def test_statuses_edges_and_outcomes_are_imported(api, text):
    report = load(api, text)
    assert (report["created"], report["skipped"], report["problems"]) == (7, 2, [])
    events = by_ref(api)
    assert {ref: event["status"] for ref, event in events.items()} == {
        "x-1": "todo", "x-2": "done", "x-3": "doing", "x-4": "abandoned",
        "x-5": "abandoned", "x-6": "abandoned", "x-8": "done",
    }  # fmt: skip
    task = events["x-3"]
    assert (task["depends_on"], task["parent"], task["agent"]) == ([events["x-2"]["id"]], events["x-1"]["id"], "bot")
    assert events["x-1"]["acceptance"] == ["Totals match", "No duplicates"]
    assert events["x-5"]["reason"] == "Duplicate of x-3. Filed twice"
    pack = api.recall("x-3")
    assert section(pack, "decisions") == [events["x-2"]["outcome_id"]]
    assert 'replaces "Parse with regexes"' in pack["text"]
    assert api.get(f"/memories/{events['x-2']['outcome_id']}")["created_at"].startswith("2026-01-13")
    assert events["x-6"]["id"] in section(pack, "rejected")


def test_importing_again_changes_nothing_and_keeps_local_work(api):
    load(api, lines(ISSUES))
    events = by_ref(api)
    api.done(events["x-3"]["id"], "Streams the rows")
    api.ok("PATCH", f"/events/{events['x-3']['id']}", {"title": "Renamed here", "depends_on": []})
    api.ok("DELETE", f"/events/{events['x-8']['id']}")
    api.app.maintenance.run_tasks()
    before = api.app.home.journal.read_bytes()
    report = load(api, lines(ISSUES))
    assert (report["created"], report["updated"], report["unchanged"]) == (0, 0, 6)
    assert api.app.home.journal.read_bytes() == before


def test_a_later_export_brings_only_its_changes(api):
    load(api, lines(ISSUES))
    later = [
        issue("x-3", "Write the importer", ("blocks", "x-8"), status="closed", close_reason="It streams"),
        ISSUES[2] | {"close_reason": "pandas, after all"},
        ISSUES[1] | {"status": "tombstone"},
    ]
    assert load(api, lines(later))["updated"] == 2
    events = by_ref(api)
    assert (events["x-3"]["outcome"], events["x-3"]["parent"]) == ("It streams", None)
    assert events["x-3"]["depends_on"] == [events["x-8"]["id"]]
    assert (events["x-2"]["outcome"], events["x-1"]["status"]) == ("pandas, after all", "abandoned")


def test_bad_lines_and_edges_are_reported_by_line_and_the_rest_is_kept(api):
    text = "\n".join(
        [
            "<<<<<<< HEAD",
            json.dumps(issue("a", "A", ("blocks", "b"), ("blocks", "ghost"))),
            json.dumps({"id": "c"}),
            json.dumps(issue("b", "B\u2028b", ("blocks", "a")), ensure_ascii=False),
            '{"id": "d", "title": "cut of',
        ]
    )
    problems = [(problem["line"], problem["message"]) for problem in load(api, text)["problems"]]
    assert [line for line, _ in problems] == [1, 2, 3, 4, 5]
    for (_, message), words in zip(
        problems, ["not valid JSON", "ghost", "`title`", "cycle", "not valid JSON"], strict=True
    ):
        assert words in message
    assert by_ref(api)["a"]["depends_on"] == [by_ref(api)["b"]["id"]]


@pytest.mark.parametrize("text", ["", "name,age\nx,1\n", '{"id": "a", "title": 7}'])
def test_a_file_with_nothing_to_import_is_refused(api, text):
    body = {"project": api.project, "files": [{"name": "odd.dat", "text": text}]}
    assert "odd.dat" in api.refused(422, "POST", "/import", body)["detail"]


def test_what_beads_would_not_offer_is_not_ready(api):
    waiting = [
        issue("w-1", "Later", status="deferred"),
        issue("w-2", "Much later", defer_until="2099-01-01T00:00:00Z"),
        issue("w-3", "Part of later", ("parent-child", "w-1")),
        issue("w-4", "Context", status="pinned"),
        issue("w-5", "Marked as context", pinned=True),
        issue("w-6", "Stuck", status="blocked"),
        issue("w-7", "Gate", issue_type="gate", await_type="human"),
        issue("w-8", "Behind the gate", ("blocks", "w-7")),
        issue("w-9", "Roll back", ("conditional-blocks", "c-1")),
        issue("w-10", "Gather", ("waits-for", "c-1")),
        issue("w-11", "Gone", status="deleted"),
    ]
    closed = [
        issue("c-1", "Deploy", status="closed", close_reason="Shipped"),
        issue("c-2", "Migrate", status="closed", close_reason="It failed twice"),
    ]
    ready = [
        issue("r-1", "Due", defer_until="2020-01-01T00:00:00Z"),
        issue("r-2", "Restore", ("conditional-blocks", "c-2")),
        issue("r-3", "After the context", ("blocks", "w-4")),
        issue("r-4", "Spawned", ("parent-child", "c-1")),
    ]
    assert load(api, lines(waiting + closed + ready))["skips"] == [{"file": "issues.jsonl", "why": "w-11 is deleted"}]
    events = by_ref(api)
    assert [ref for ref, event in sorted(events.items()) if event["ready"]] == [each["id"] for each in ready]
    api.post(f"/events/{events['w-1']['id']}/reopen")
    api.post(f"/events/{events['r-2']['id']}/defer")
    load(api, lines([waiting[0], waiting[1] | {"defer_until": None}, *waiting[2:], *closed, *ready]))
    assert [by_ref(api)[ref]["ready"] for ref in ("w-2", "w-3", "r-2")] == [True, True, False]


def test_an_edited_comment_or_note_replaces_the_old_one(api):
    for port in 80, 443, 80:
        comments = [{"author": "mei", "created_at": "2026-01-13T00:00:00Z", "text": f"Try {port}"}, {"text": "Thanks"}]
        note = {"_type": "memory", "key": "port", "value": f"It listens on {port}"}
        load(api, lines([issue("x-1", "Serve", comments=comments), note]))
        held = {m["text"]: m for m in api.get("/memories", project=api.project)["memories"] if m["current"]}
        assert sorted(held) == [f"It listens on {port}", "Thanks", f"Try {port}"]
    assert [old["text"] for old in held["Try 80"]["supersedes"]] == ["Try 443"]
    (found,) = api.get("/imports", project=api.project)["imports"]
    assert api.post(f"/imports/{found['id']}/undo", project=api.project)["memories"] == 1
    assert not any(memory["current"] for memory in api.get("/memories", project=api.project)["memories"])


def test_work_that_was_closed_as_deferred_or_as_a_copy_is_not_done(api, tmp_path):
    reasons = {
        "Deferred: no time this quarter": "abandoned",
        "Duplicate from the renaming": "abandoned",
        "Deferred loading now works": "done",
    }
    lines = (json.dumps(issue(f"x-{n}", "Load", status="closed", close_reason=why)) for n, why in enumerate(reasons))
    import_path(api, write(tmp_path / "issues.jsonl", "\n".join(lines)))
    events = sorted(api.get("/events", project=api.project)["events"], key=lambda event: event["ref"])
    assert [event["status"] for event in events] == list(reasons.values())


def test_neither_side_of_a_merge_conflict_is_read(api):
    unset = {"defer_until": "0001-01-01T00:00:00Z"}
    ours, theirs = (json.dumps({"id": "x-1", "title": title} | unset) for title in ("Use Redis", "Use Memcached"))
    load(api, ours)
    text = "\n".join([f"{'<' * 7} HEAD", ours, "=" * 7, theirs, f"{'>' * 7} main", json.dumps(issue("x-2", "Pay"))])
    (problem,) = load(api, text)["problems"]
    assert problem["line"] == 1 and "merge conflict markers up to line 5" in problem["message"]
    assert {event["title"] for event in api.get("/events", project=api.project)["events"]} == {"Use Redis", "Pay"}
