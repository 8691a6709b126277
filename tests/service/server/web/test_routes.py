"""How the web page is served and opened, and the routes that feed it. No browser is needed."""

import random

import pytest
from support.api import section
from support.processes import command_line, wait_until


def test_the_root_leads_to_a_page_that_may_load_only_its_own_files(api):
    page = api.http.get("/")
    assert page.url.path == "/ui" and page.headers["content-type"].startswith("text/html")
    policy = page.headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert api.http.get("/ui/static/main.js").headers["content-type"].startswith("text/javascript")


def test_bad_requests_are_refused(api):
    for name in ("missing.js", "..%2Fplan.py", "%00"):
        api.refused(404, "GET", f"/ui/static/{name}")
    api.refused(422, "GET", "/ui/data/plan")
    api.refused(422, "GET", "/ui/data/memories", project=api.project, shelf="compost")
    api.refused(404, "GET", "/ui/data/memory", project=api.project, id="m000000000000")


def test_the_plan_tells_a_question_from_the_work_that_it_holds(api):
    money = api.add("Choose how money is stored")
    cents = api.done(money, "Whole cents, because floats round wrongly.")
    asker, _ = api.add("Invoice in dinar", money), api.add("Export the ledger", money)
    api.post(f"/events/{asker}/feedback", feedback={"result": "challenge", "decision": cents, "reason": "3 decimals"})
    events = api.get("/ui/data/plan", project=api.project)["events"]
    assert [event["standing"] for event in events] == ["done", "question", "held"]


def test_memories_are_counted_whole_and_found_by_a_part_of_a_word(api):
    old, cache = api.remember_all(["Deploys happen on Monday.", "The cache key is built in make_cache_key."])
    new = api.supersede(old, "发布改到周四。", "Mondays were busy")
    listed = api.get("/ui/data/memories", project=api.project, limit=1)
    assert listed["counts"] == {"sprout": 2, "current": 2, "superseded": 1}
    assert [row["id"] for row in listed["rows"]] == [new]
    assert cache in [row["id"] for row in api.get("/ui/data/memories", project=api.project, q="ache_k")["rows"]]


@pytest.mark.both_backends
def test_memories_are_listed_across_projects_with_statements_before_turns(fresh):
    own, everywhere = fresh.remember("Deploys need a tag."), fresh.remember("Deploys wait for CI.", project="global")
    other, turn = fresh.remember("Deploys are manual.", project="blog"), fresh.remember("Deploys?", thread="chat")

    def listed(**filters):
        return [row["id"] for row in fresh.get("/ui/data/memories", project="shop", **filters)["rows"]]

    assert (listed(), listed(limit=2), listed(shelf="turns")) == ([everywhere, own, turn], [everywhere, own], [turn])
    assert listed(scope="all") == listed(scope="all", shelf="sprout") == [other, everywhere, own, turn]
    assert (set(listed(q="deploys")[:2]), listed(q="deploys", scope="global")) == ({own, everywhere}, [everywhere])


def test_another_projects_event_is_never_the_closest_task(fresh):
    theirs = fresh.add("Rotate the signing keys", project="blog")
    fresh.remember("Invoices are sent on Friday.")
    assert fresh.recall("rotate the signing keys now", project="blog")["event"] == theirs
    pack = fresh.recall("rotate the signing keys now", scope="all")
    assert (pack["event"], [(item["section"], item["project"]) for item in pack["items"]]) == (
        None,
        [("related", "blog")],
    )


def test_what_a_pack_leaves_out_has_a_title_and_a_reason_in_words(api):
    steps = [api.add(f"Choose the {thing}") for thing in ("queue", "cache", "database")]
    for step in steps:
        api.done(step, "The one that the team has run in production for years, since we know how it fails.")
    missed = api.recall(api.add("Deploy", *steps), budget=50, explain=True)["left_out"][0]
    assert (missed["title"][:10], missed["reason"]) == ("Choose the", "the task depends on it")


def random_plan(api, chance):
    """Stores events with parts and dependencies, finishes most of them, and revises and challenges some decisions."""
    events, outcomes = [], []
    for number in range(16):
        parent = chance.choice(events) if events and chance.random() < 0.4 else None
        events.append(api.add(f"Step {number}", parent=parent, force=True))
        for other in chance.sample(events[:-1], min(number, 2)):
            api.http.put(f"/events/{events[-1]}/dependencies/{other}")  # refused if it would deadlock
    for event in reversed(events[:-3]):
        if chance.random() < 0.25:
            api.http.post(f"/events/{event}/abandon", json={"reason": f"No need for {event}"})
        elif api.event(event)["status"] == "todo":
            outcomes.append(api.done(event, f"Chose {event}", constraints=[f"Mind {event}"], rejected=[f"Not {event}"]))
    api.supersede(outcomes.pop(0), "Something else", "it was slow")
    asker = api.add("Last step", *events[:3], force=True)
    challenge = {"result": "challenge", "decision": outcomes[-1], "reason": "It is too slow"}
    assert api.post(f"/events/{asker}/feedback", feedback=challenge)["accepted"]
    return [*events, asker]


@pytest.mark.parametrize("seed", range(2))
def test_the_pages_chain_is_the_packs(api, seed):
    sizes = []
    for event in random_plan(api, random.Random(seed)):
        page = api.get("/ui/data/event", id=event, project=api.project)
        pack = api.recall(event, budget=30_000, peek=True, explain=True)
        decisions, rejected = (
            [item for step in page[name] for item in step["items"]] for name in ("decisions", "rejected")
        )
        assert {item["id"] for item in decisions} == set(section(pack, "decisions"))
        home = {item["id"]: at for at, step in enumerate(page["decisions"]) for item in step["items"]}
        assert section(pack, "decisions") == sorted(section(pack, "decisions"), key=home.get)
        # The pack's Rejected also has what the search finds, with a score as its reason.
        near = [i for i in pack["items"] if i["section"] == "rejected" and not i["why"].startswith(("meaning", "keyw"))]
        assert len(near) == len(rejected) and all(any(item["text"] in i["text"] for i in near) for item in rejected)
        marked = {item["id"] for item in pack["items"] if item["id"] in home and "under review" in item["text"]}
        assert {item["id"] for item in decisions if item["challenge"]} == marked
        sizes.append((len(decisions), len(rejected), len(marked)))
    assert all(map(any, zip(*sizes, strict=True)))


@pytest.mark.slow
def test_the_command_prints_the_address_and_opens_it_unless_told_not_to(tmp_path):
    opened, browser = tmp_path / "opened", tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\necho noise\necho "$1" >> "{opened}"\n')
    browser.chmod(0o755)
    with command_line(tmp_path) as cli:
        cli = cli.using(BROWSER=browser, TREERING_PROJECT="商店 & co").with_service()
        url = cli.text("ui", "--no-open").strip()
        assert url == f"{cli.address.url}/ui#/graph?project=%E5%95%86%E5%BA%97+%26+co"
        assert cli.json("ui") == {"url": url, "project": "商店 & co"}
        assert not opened.exists()
        assert cli.text("ui") == f"{url}\n"
        assert wait_until(lambda: opened.exists() and opened.read_text()) == f"{url}\n"
