"""How the web page is served and opened, and the routes that feed it. No browser is needed."""

import pytest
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
