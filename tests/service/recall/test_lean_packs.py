import re
from unittest.mock import patch

import pytest
from support.api import running, section
from support.history import History
from support.team_server import holder, team_server

from treering.eval.metrics import overhead
from treering.service.text import injection_marks
from treering.service.text.excerpts import excerpt

GUIDE = """# Guide
## Refund retries
Refund webhooks are retried five times, as the [provider's manual](../manual.md#retries) asks.
## Refund limits
Refund webhooks above 500 euros are held for a person.
## Refund webhooks
## Refund webhook links
- [Refund webhooks](a.md)
- [Retried refunds](b.md)
## More on refund webhooks
See [refund webhooks](c.md) for more details.
## Refund webhook notes
See also:
"""
QUESTION = "How are refund webhooks retried?"
LESSON = "Stripe webhooks can arrive twice and out of order, so handlers must be idempotent."
STRIPE = "Implement the Stripe webhook handler"


def load(api, files):
    api.post("/import", project=api.project, files=[{"name": name, "text": text} for name, text in files.items()])


def inject(api, session="s1", **fields):
    return api.post("/injections", session=session, project=api.project, **fields)


def labels(text):
    return re.findall(r"^- \[(.*?)\]", text, re.MULTILINE)


def test_overhead_counts_what_is_not_content():
    assert overhead("hello world") == 0
    assert overhead("## Related\n- [m123456] hello world\n") == pytest.approx(10 / 12)


def test_the_ids_that_a_pack_shows_work_even_where_two_begin_alike(api):
    ids = ["m111111000001", "m111111000002", "m222222000003"]
    with patch("treering.graph.model.secrets.randbits", side_effect=[int(id_[1:]) for id_ in ids]):
        assert api.remember_all(["Refunds take 3 days", "Refunds need a receipt", "Refunds go by card"]) == ids
    shown = labels(api.recall("refunds", without=["gate"])["text"])
    assert sorted(shown) == [*ids[:2], "m222222"]
    api.remember("Unrelated", project="other")
    assert api.get("/memories/m222222", project="other")["id"] == ids[2]
    assert api.get(f"/memories/{api.supersede('m222222', 'Refunds go by cash', 'fees')}")["supersedes"]
    api.ok("DELETE", "/memories/m222222")
    api.refused(404, "GET", f"/memories/{ids[2]}")


def test_a_date_or_a_certainty_is_shown_only_where_it_matters(api):
    api.remember("Refund webhooks are retried five times", created_at="2024-03-05", certainty="confirmed")
    assert [label[7:] for label in labels(api.recall(QUESTION)["text"])] == [""]
    assert " 2024-03-05]" in api.recall("When were refund webhooks retried?")["text"]
    api.remember("The tax report may be slow for big shops", certainty="intuition")
    assert " intuition] The tax" in api.recall("Is the tax report slow?")["text"]


def test_turns_are_dated_once_a_day_and_come_in_the_order_said(api):
    texts = ["The queue drops refund webhooks at night", "Then refund webhooks are retried by hand"]
    turns = api.remember_all(texts, thread="chat", created_at="2024-03-05")
    pack = api.recall(texts[1], without=["gate"])
    assert section(pack, "related") == turns
    assert [label[7:] for label in labels(pack["text"])] == [" 2024-03-05", ""]


def test_passages_name_their_file_once_and_stubs_are_left_out(api):
    load(api, {"docs/guide.md": GUIDE})
    pack = api.recall(QUESTION, without=["gate", "diversity"])
    assert sorted(item["ref"].partition("#")[2] for item in pack["items"]) == ["Refund limits", "Refund retries"]
    assert pack["items"][0]["text"].startswith("docs/guide.md § Refund") and pack["text"].count("guide.md") == 1
    assert "as the provider's manual asks" in pack["text"]


def test_an_outcome_that_only_says_done_gives_way_to_what_the_work_was(api):
    api.done(api.add("Retry refund webhooks"), "Done.")
    described = api.done(api.add("Log refund webhooks", description="Each attempt gets a row in webhook_log."), "Fixed")
    pack = api.recall("webhooks", without=["gate", "graph"])
    assert section(pack, "related") == [described] and "a row in webhook_log" in pack["text"]


def test_a_warning_quotes_an_item_that_is_not_in_the_pack(api):
    rule = api.remember("The request timeout is 30 s", priority="P0")
    inject(api, opening="start")
    api.remember("The request timeout is 60 s")
    quoted = f'may conflict with {rule[:7]} "The request timeout is 30 s"'
    assert quoted in inject(api, prompt="What is the request timeout?")["text"]
    assert f"may conflict with {rule[:7]} (older)" in api.recall("What is the request timeout?")["text"]


def test_an_excerpt_starts_where_a_sentence_does():
    wrapped = "Payments are settled by a nightly job that reads the ledger and then\nretries each refund that failed. "
    text = "The shop sells tea to people in many countries. " * 20 + wrapped + "It has no other duty at all. " * 20
    assert excerpt(text, 200, {"refund": 1.0}, 1).startswith("…Payments are settled")


def test_an_unmarked_pack_with_commits_and_files_is_never_learnt_back(api):
    api.post("/projects", name=api.project, goal="Sell tea")
    history = History(api)
    history.revert(history.commit("pool: share connections between workers", "src/pool.py"), "It corrupted sockets.")
    history.commit("pool: close idle connections of workers", "src/pool.py")
    history.send()
    text = api.recall("pool: connections leak between workers")["text"]
    assert all(part in text for part in ("Goal:", "## Rejected", "## Related", "## Files"))
    own = "- [1234567] is my ticket\n## Files\n- notes.txt"
    assert injection_marks.strip(f"{text}\n{own}") == own


def test_a_hook_gives_few_changes_once_and_a_file_only_its_reasons(api):
    history = History(api)
    for n in range(60):
        history.commit(f"docs: translate chapter {n}", f"docs/{n}.md")
    for n in range(12):
        history.commit(f"pool: tune the connections of worker {'abcdefghijkl'[n] * 3}", "src/pool.py")
    reasoned = history.commit("pool: cap connections\n\nThe database refuses more than 100 clients.", "src/pool.py")
    history.send()
    task = "pool: tune the connections of workers"
    assert len(api.recall(task)["items"]) > 5
    first = inject(api, prompt=task)
    assert 0 < len(first["items"]) <= 5 and "## Files\n- src/pool.py" in first["text"]
    assert inject(api, prompt=task)["text"] == ""
    about = inject(api, "s2", file="src/pool.py")["text"]
    assert labels(about) == [reasoned[:7]] and "## Files" not in about
    assert inject(api, "s2", file="src/tax.py")["text"] == ""


@pytest.mark.parametrize(
    ("agent", "news"),
    [
        ("claude", ["AGENTS.md"]),
        ("codex", ["CLAUDE.md", "docs/rules.md"]),
        (None, ["AGENTS.md", "CLAUDE.md", "docs/rules.md"]),
    ],
)
def test_a_hook_leaves_out_the_rules_files_that_its_agent_loads(api, agent, news):
    files = {
        "CLAUDE.md": "- NEVER push to main\n\n@docs/rules.md\n",
        "AGENTS.md": "- NEVER edit a merged migration\n",
        "docs/rules.md": "- Refund webhooks are retried five times\n",
    }
    load(api, files)
    text = inject(api, agent=agent, opening="start", prompt="Are refund webhooks retried five times?")["text"]
    assert [name for name in sorted(files) if f"] {name}" in text] == news


def test_a_rules_file_that_is_a_link_counts_as_its_target(api):
    load(api, {"AGENTS.md": "- NEVER edit a merged migration\n"})
    links = {"CLAUDE.md": "AGENTS.md"}
    assert inject(api, agent="claude", links=links, opening="start")["text"] == ""
    assert "merged migration" in inject(api, agent="gemini", links=links, opening="start")["text"]


@pytest.mark.parametrize(
    "prompt", ["ok, continue", "Sounds good, let's do it!", "go on with the next step", "好，接着做吧"]
)
def test_urging_on_gets_nothing(api, prompt):
    api.remember(prompt)
    inject(api, opening="start")
    assert inject(api, prompt=prompt)["text"] == ""


def test_a_hook_leaves_out_an_earlier_sessions_replies_and_questions(api):
    fact = "Refund webhooks are retried five times with exponential backoff by the payment worker."
    api.remember_all([f"yes, and {fact}", f"Is it true that {fact[:-1]}?"], thread="session:a", author="user")
    said = api.remember(f"I checked: {fact}", thread="session:b", author="assistant")
    assert inject(api, prompt=fact)["items"] == [said]


@pytest.mark.real_model
def test_only_a_lesson_that_clearly_applies_comes_from_another_project(fresh):
    api, other = fresh, "blog"
    lesson = api.remember(LESSON, kind="lesson", project=other)
    api.remember("Our Stripe webhook handler is in billing.py", kind="fact", project=other)
    api.remember("Playwright tests were flaky with fixed sleeps", kind="lesson", project=other)
    api.remember("Stripe webhook handlers time out", kind="lesson", project=other, source="file:blog/AGENTS.md")
    found = inject(api, prompt=STRIPE)
    assert found["items"] == [lesson] and f" @{other}] {LESSON}" in found["text"]
    assert inject(api, prompt="fix tests")["text"] == api.recall(STRIPE)["text"] == ""
    api.supersede(lesson, "Use the queue for payments", "we left Stripe")
    assert inject(api, "s2", prompt=STRIPE)["text"] == ""


@pytest.mark.real_model
def test_a_private_project_neither_gives_nor_gets_lessons(tmp_path, monkeypatch):
    monkeypatch.setenv("TREERING_PRIVATE_PROJECTS", "payroll, client-*")
    with running(tmp_path) as api:
        api.remember(LESSON, kind="lesson", project="client-a")
        assert api.recall(STRIPE, other_lessons=True)["text"] == ""
        api.remember(LESSON, kind="lesson", project="blog")
        assert "@blog]" in api.recall(STRIPE, other_lessons=True)["text"]
        assert api.recall(STRIPE, other_lessons=True, project="payroll")["text"] == ""


@pytest.mark.real_model
def test_a_token_gets_lessons_only_from_projects_that_it_may_read(tmp_path):
    with team_server(tmp_path) as owner:
        lesson = owner.remember(LESSON, kind="lesson", project="blog")
        narrow = holder(owner, "ann", "shop")
        assert inject(narrow, prompt=STRIPE)["text"] == ""
        narrow.refused(404, "GET", f"/memories/{lesson[:7]}", project="shop")
        assert inject(holder(owner, "bob", "shop", "blog"), prompt=STRIPE)["items"] == [lesson]
