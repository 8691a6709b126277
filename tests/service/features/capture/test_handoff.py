from support.transcripts import agent, files_with, say, stored, tool, user

from treering.service.base.home import file_name
from treering.service.text.tokens import count_tokens

FAILING = tool("Bash", {"command": "pytest"}, "E   KeyError: 'tz'", True)
PASSING = tool("Bash", {"command": "pytest"}, "9 passed")


def handoff(api, **query):
    return api.get("/handoff", project=api.project, **query)["text"]


def test_the_handoff_says_where_the_work_stands(api):
    assert handoff(api) == ""
    say(
        api,
        user("Add CSV export to the reports page. We chose streaming because reports are large."),
        agent("I tried the pandas writer, but it ran out of memory."),
        *tool("Write", {"file_path": "export.py"}),
        *tool("Bash", {"command": "ruff check"}, "All checks passed"),
        *FAILING,
        agent("The export streams. The Excel dialect is not yet supported."),
    )
    sections = dict(part.split("\n", 1) for part in handoff(api).split("\n### ")[1:])
    expected = {"Intent": "CSV export", "Findings": "streaming", "Files changed": "export.py", "Verified": "ruff"}
    for name, word in (expected | {"Failed paths": "pandas", "Open problems": "KeyError"}).items():
        assert word in sections[name]
    assert "Excel dialect" in sections["Open problems"]
    say(api, user("go on"), *PASSING, agent("The Excel dialect is supported and done."))
    assert "Open problems" not in handoff(api)
    assert "`pytest` passed" in handoff(api)
    say(api, user("Tidy the imports"), *tool("Edit", {"path": "export.py"}), agent("Tidied."))
    assert "`pytest` passed, before later edits" in handoff(api)


def test_parallel_agents_keep_their_own_handoffs(api):
    say(api, user("Rewrite the search page"), agent("Started."), session="a", line="repo@search")
    say(api, user("Upgrade the payment client"), agent("Started."), session="b", line="repo@pay")
    assert "search page" in handoff(api, line="repo@search")
    assert "payment" not in handoff(api, session="a")
    assert "payment" in api.app.handoffs.text(api.project, line="elsewhere")
    notes = api.app.home.notes / file_name(api.project)
    essence = (notes / "essence.md").read_text()
    assert "payment" in essence
    assert "search page" in (notes / essence.rpartition("](")[2].rstrip(")\n")).read_text()


def test_a_new_session_carries_on_from_the_last_on_its_line(api):
    say(api, user("Rewrite the search page"), *FAILING, agent("Stopped here."), session="a", line="main")
    say(api, user("continue"), *tool("Edit", {"path": "search.py"}), agent("Edited."), session="b", line="main")
    assert all(word in handoff(api, session="b") for word in ("search page", "KeyError", "search.py"))
    assert "search.py" not in handoff(api, session="a")


def test_the_handoff_is_bounded(api):
    turns = [[user(f"Port module {n} to the client"), *tool("Edit", {"path": f"m{n}.py"})] for n in range(40)]
    say(api, *(message for turn in turns for message in turn))
    for budget in (1, 60, 600):
        assert count_tokens(handoff(api, budget=budget)) <= budget
    assert all(word in handoff(api) for word in ("module 0", "module 39", "m39.py"))


def test_the_handoff_shows_the_newest_version_of_a_finding(api):
    say(api, user("Set up the queue for the mailer and the importer. We chose RabbitMQ because we run it."))
    api.supersede(stored(api, kind="decision")[0].id, "The queue is NATS.", "Simpler.")
    assert "### Findings\n- The queue is NATS." in handoff(api)


def test_the_handoff_marks_other_words_for_what_was_replaced(api):
    limit = api.remember("Upload size limit is 20 MB")
    say(api, user("Build the upload form, with 20 MB as the upload size limit."), agent("The form is built."))
    api.supersede(limit, "Upload size limit is 50 MB", "Videos.")
    assert "20 MB as the upload size limit. [no longer holds]" in handoff(api)


def test_what_is_over_or_only_announced_is_not_passed_on(api):
    cause = "The parser drops the last row whenever the file ends without a line break."
    say(
        api,
        user("Make the importer read every row of the file"),
        *tool("Bash", {"command": "pytest"}, "ValueError: short read", failed=True),
        agent(f"{cause} Now let me open parser.py and mend it:"),
        *tool("Write", {"path": "/home/ada/.claude/plans/rows.md"}),
        *tool("Edit", {"path": "parser.py"}),
        *tool("Bash", {"command": "pytest"}, "3 passed"),
        agent("It reads every row now, and the other formats remain unchanged."),
    )
    (note,) = stored(api, author="assistant", kind="note")
    assert note.text.startswith(f"{cause}\n\n")
    assert note.text.endswith("Ran: `pytest` (passed in the end, after: ValueError: short read)")
    assert "### Files changed\n- parser.py\n" in handoff(api) and "Open problems" not in handoff(api)


def test_forget_reaches_every_handoff(api):
    say(api, user("Migrate the Quillfeather account. Never email Quillfeather directly."), session="a", line="main")
    say(api, user("continue"), agent("Copied the rows."), session="b", line="main")
    api.ok("DELETE", f"/memories/{stored(api, author='user', kind='note')[0].id}")
    assert not files_with(api, "Quillfeather")
    assert "Copied the rows" in handoff(api)
