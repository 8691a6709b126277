"""What each prompt got, what each session taught, and the line that tells the user."""

import json
import os
import time

import pytest
from support.in_process import client_of, run
from support.team_server import holder, team_server

from treering.service.base import limits
from treering.service.local.pauses import Pauses
from treering.service.recall.reasons import in_words
from treering.service.text import injection_marks
from treering.service.text.tokens import count_tokens

RULE = "Never edit a migration that has been merged."
FACT = "Refund webhooks from the payment provider are retried five times with exponential backoff."
QUESTION = "How often are the refund webhooks retried?"


def inject(api, session="s1", **fields):
    return api.post("/injections", session=session, project=api.project, **fields)


def sessions(api, **query):
    return api.get("/activity", project=api.project, **query)["sessions"]


def prompts(api):
    return [entry["prompt"] for session in sessions(api) for entry in session["prompts"]]


def teach(api, text, session="s1"):
    """Has a session teach a rule, whatever the classifier makes of its words."""
    with api.app.store.transaction("capture") as tx:
        return tx.memory(None, project=api.project, text=text, priority="P0", source=f"session:{session}#1").id


def on_disk(api):
    api.app.activity_log.flush()
    files = api.app.backend.files
    kept = [file for folder in ("activity", "marks") for file in files.list_files(folder)]
    return "".join(files.read(file.project, file.path).decode() for file in kept)


@pytest.mark.both_backends
def test_each_prompt_is_listed_with_what_it_got_its_tokens_and_why(api):
    rule, fact = api.remember(RULE, priority="P0"), api.remember(FACT)
    sent = [inject(api, opening="start", agent="claude"), inject(api, prompt=QUESTION)]
    inject(api, prompt="ok, thanks!"), inject(api, prompt=QUESTION), inject(api, prompt=QUESTION, within=0)
    inject(api, file="src/unrelated.py")

    (session,) = sessions(api)
    opening, asked, *empty = session["prompts"]
    assert (session["agent"], opening["occasion"], asked["prompt"]) == ("claude", "start", QUESTION)
    assert [[item["id"] for item in entry["items"]] for entry in (opening, asked)] == [[rule], [fact]]
    assert [opening["tokens"], asked["tokens"]] == [count_tokens(each["text"]) for each in sent]
    assert count_tokens(FACT) < asked["items"][0]["tokens"] < asked["tokens"]
    assert 'shares "refund", "webhooks", "retried" with the prompt' in asked["items"][0]["why"]
    assert [entry["tokens"] for entry in empty] == [0, 0, 0]
    assert len({entry["why_nothing"] for entry in empty}) == 3

    shown = run(api, "activity").out
    assert FACT[:50] in shown and "a rule, which every session gets" in shown and "nothing: " in shown
    assert sessions(api, prompts=1)[0]["earlier_prompts"] == 4
    assert sessions(api, until="1h") == sessions(api, session="other") == []
    with client_of(api) as client:
        assert client.activity(since="today").sessions[0].tokens == opening["tokens"] + asked["tokens"]


def test_a_reason_names_shared_chinese_words_and_no_score():
    why = in_words(
        "meaning 0.81, keywords 4.2, linked to a hit", "退款回调会重试几次？", "支付平台的退款回调最多重试五次。"
    )
    assert why == 'very close in meaning; shares "退款回调", "重试" with the prompt; linked to a hit'


def test_a_history_that_is_sent_at_every_step_is_logged_once_a_prompt(api):
    fact, history = api.remember(FACT), []
    for role, text in ("user", QUESTION), ("assistant", "Let me look."), ("user", "Off the record, is Bo leaving?"):
        history.append({"role": role, "content": text})
        api.post("/context", messages=history, project=api.project, session="s1", capture=False)
    ((entry,),) = (session["prompts"] for session in sessions(api))
    assert (entry["prompt"], entry["items"][0]["id"]) == (QUESTION, fact)
    assert entry["tokens"] > entry["items"][0]["tokens"] > 0


@pytest.mark.both_backends
def test_a_replaced_rule_is_announced_once_and_its_undo_restores_the_old_one(api):
    def say(session, text):
        inject(api, session, prompt=text)
        api.post(f"/sessions/{session}/messages", project=api.project, messages=[{"role": "user", "content": text}])

    def rules():
        return "".join(api.get(f"/memories/{key}")["text"] for key in inject(api, "new", opening="start")["items"])

    say("s1", "From now on, always use pnpm, never npm.")
    assert inject(api, prompt="go on")["notice"] == ""  # this caller cannot show it
    assert inject(api, prompt="go on", notices=True, within=0)["notice"] == ""
    learnt = inject(api, prompt="go on", notices=True)
    assert learnt["notice"].startswith('Treering learnt a rule: "') and "Undo" not in learnt["text"]
    assert inject(api, "s2", opening="start", notices=True)["notice"] == ""

    say("s2", "From now on, always use npm, never pnpm.")
    (line,) = inject(api, "s3", opening="start", notices=True)["notice"].splitlines()
    assert line.startswith("Treering replaced") and "never pnpm" in rules()
    (taught,) = sessions(api, session="s2")[0]["taught"]
    assert (taught["change"], len(taught["others"])) == ("replaced", 1)
    reason = api.get(f"/memories/{taught['id']}")["supersedes"][0]["reason"]

    assert "Restored" in run(api, *line.partition("Undo: treering ")[2].split()).out
    assert "never npm" in rules() and "never pnpm" not in rules()
    recalled = api.recall("always use npm or pnpm")["text"]
    assert "always use npm" not in recalled and "no longer holds" not in recalled
    assert sessions(api, session="s2")[0]["taught"][0]["mark"] == "wrong"

    assert run(api, "unmark", taught["id"]).code == 0
    assert "never pnpm" in rules() and "never npm" not in rules()
    assert api.get(f"/memories/{taught['id']}")["supersedes"][0]["reason"] == reason


def test_what_a_tool_stores_is_credited_to_the_running_session_only(api):
    api.remember("Never force-push.", priority="P0")
    assert inject(api, opening="start", notices=True)["notice"] == ""
    old = api.remember("Orders are kept in MySQL.", kind="decision")
    assert inject(api, prompt="go on", notices=True)["notice"] == ""  # it is no rule
    new = api.supersede(old, "Orders are kept in PostgreSQL.", "we need transactions")
    assert inject(api, prompt="go on", notices=True)["notice"].endswith(f"treering undo {new}")
    taught = [(item["id"], item["change"], item["by_tool"]) for item in sessions(api)[0]["taught"]]
    assert taught == [(old, "learnt", True), (new, "replaced", True)]


def test_a_doubt_cast_on_an_older_memory_is_listed(api):
    old = api.remember("The upload limit is 2000 files.")
    inject(api, opening="start")
    new = teach(api, "The upload limit is 5000 files.")
    with api.app.store.transaction("relate") as tx:
        tx.link("conflicts_with", new, old)
    assert f"may have changed {old}" in run(api, "activity").out


def test_a_proposal_is_listed_and_not_announced(api):
    with api.app.store.transaction("capture") as tx:
        said = {
            "text": "I guess tabs are nicer",
            "thread": "session:s1",
            "source": "session:s1#1",
            "tags": ["proposed"],
        }
        turn = tx.memory(None, project=api.project, **said).id
    assert f"treering review accept {turn}" in run(api, "activity").out
    assert inject(api, opening="start", notices=True)["notice"] == ""


def test_many_rules_take_three_lines_and_one_that_is_gone_takes_none(api):
    ids = [teach(api, f"Never touch\nthe \x1b[31m{name} folder.") for name in ("dist", "vendor", "tmp", "out", "gen")]
    api.app.notices.settle()
    api.ok("DELETE", f"/memories/{ids[-1]}")
    lines = inject(api, opening="start", notices=True)["notice"].split("\n")
    assert [line[-13:] for line in lines[:2]] == ids[2:4] and "2 more" in lines[2] and len(lines) == 3
    assert all(line.isprintable() for line in lines)


def test_an_agent_is_told_when_to_remember_once_and_only_if_it_can(api):
    assert inject(api, opening="start")["text"] == ""
    told = inject(api, opening="start", tools="mcp")["text"]
    assert "`remember`" in told and "`supersede`" in told and count_tokens(told) < 80
    assert "treering supersede ID" in inject(api, opening="compact", tools="command")["text"]
    assert inject(api, opening="resume", tools="mcp")["text"] == inject(api, prompt=QUESTION, tools="mcp")["text"] == ""
    assert injection_marks.strip(told) == ""


def test_nothing_is_logged_off_the_record_or_while_paused(api):
    api.remember(FACT)
    inject(api, prompt=f"Off the record: the quokka asks. {QUESTION}")
    inject(api, prompt="Rename <private>quokka</private> in the docs")
    inject(api, prompt="Off the record from now on.")
    assert len(prompts(api)) == 1
    inject(api, prompt="The quokka is leaving"), inject(api, "s2", prompt="Feed the quokka", log=False)
    (pauses := Pauses(api.app.home)).pause(api.project)
    inject(api, "s3", opening="start", prompt="Wash the quokka")
    pauses.resume(api.project)
    assert len(prompts(api)) == 1 and "quokka" not in on_disk(api)


@pytest.mark.both_backends
@pytest.mark.parametrize(
    "secret", ["The vault opens with the word marzipan", "金库的口令是杏仁糖，不要改"], ids=["en", "zh"]
)
def test_forget_clears_the_log_and_the_marks_even_of_a_text_that_was_cut(api, secret):
    gone, fact = api.remember(secret), api.remember(FACT)
    cut = f"{'word ' * 53}**{secret}**" if secret.isascii() else f"请记住：{secret}"
    inject(api, prompt=f"{QUESTION} {secret}"), inject(api, "s2", prompt=cut), inject(api, "s3", prompt=QUESTION)
    (
        api.ok("PUT", f"/marks/{fact}", {"mark": "useful", "prompt": secret}),
        api.ok("PUT", f"/marks/{gone}", {"mark": "noisy"}),
    )
    assert secret[4:9] in on_disk(api)
    api.ok("DELETE", f"/memories/{gone}")
    assert secret[4:9] not in on_disk(api) and gone not in on_disk(api)
    assert prompts(api) == [QUESTION, "", ""]


def test_the_log_is_bounded_and_survives_damage(fresh, monkeypatch):
    monkeypatch.setattr(limits, "LOGGED_PROMPTS", 3)
    for session in "old", "big", "damaged", "new":
        for number in range(5):
            inject(fresh, session, prompt=f"{number} " + "many words " * 100)
        fresh.app.activity_log.flush()
    folder = fresh.app.home.path / "activity/owner/shop"
    os.utime(folder / "old.json", (long_ago := time.time() - 31 * 86_400, long_ago))
    (folder / "damaged.json").write_text("{")
    monkeypatch.setattr(limits, "LOG_BYTES", 2_500)
    monkeypatch.setattr(fresh.app.activity_log._sweep, "is_due", lambda: True)
    fresh.app.activity_log.maintain()
    (session,) = sessions(fresh)
    assert [entry["prompt"][0] for entry in session["prompts"]] == ["2", "3", "4"]
    assert len(session["prompts"][0]["prompt"]) <= limits.LOGGED_PROMPT_CHARS
    assert "many words" not in fresh.http.get("/export").text


def test_on_a_teams_server_each_person_has_their_own_log_notices_and_marks(tmp_path):
    with team_server(tmp_path) as owner:
        ada, bo = holder(owner, "ada", "shop"), holder(owner, "bo", "shop", access="read")
        fact = ada.remember(FACT)
        inject(ada, prompt=QUESTION)
        ada.remember(RULE, priority="P0")
        ada.ok("PUT", f"/marks/{fact}", {"mark": "noisy"})
        for other in bo, owner:
            assert other.get("/activity")["sessions"] == other.get("/marks")["marks"] == []
            theirs = inject(other, f"s-{other is bo}", prompt=QUESTION, notices=True)
            assert fact in theirs["items"] and not theirs["notice"]
        mine = inject(ada, "s2", prompt=QUESTION, notices=True)
        assert fact not in mine["items"] and RULE[:20] in mine["notice"]
        assert json.dumps(sessions(bo)).count(QUESTION) == 1
        assert "supersede" not in inject(bo, opening="start", tools="mcp")["text"]
        bo.refused(403, "PUT", f"/marks/{fact}", {"mark": "wrong"})
        assert bo.ok("PUT", f"/marks/{fact}", {"mark": "useful"})["current"]
