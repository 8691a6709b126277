from datetime import UTC, datetime, timedelta

import pytest
from support.api import running, section


class Clock:
    def __init__(self):
        self.now = datetime(2026, 1, 5, 9, tzinfo=UTC)

    def __call__(self):
        return self.now

    def wait(self, days):
        self.now += timedelta(days=days)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def api(tmp_path, clock):
    with running(tmp_path / "data", clock=clock) as api:
        yield api


def work(api, clock, days, question="zzz"):
    """Uses the project once a day."""
    for _ in range(days):
        clock.wait(1)
        api.recall(question)


def standing(api, memory):
    found = api.get(f"/memories/{memory}")
    return found["confidence"], found["stage"]


def test_gains_decay_and_stages(api, clock):
    rule = api.remember("Sign every commit", priority="P0")
    normal = api.remember("Backups run nightly", created_at="2020-01-01")
    minor = api.remember("The icon font is self-hosted", priority="P2")
    assert standing(api, normal) == (0.7, "sprout")
    for _ in range(3):
        api.search("When do backups run?")
    assert standing(api, normal) == (0.73, "sprout")
    assert api.post(f"/memories/{normal}/use")["stage"] == "green"
    work(api, clock, 10)
    assert [standing(api, m) for m in (rule, normal, minor)] == [(0.7, "yellow"), (0.77, "yellow"), (0.62, "yellow")]
    work(api, clock, 35)
    assert standing(api, minor) == (0.34, "fading")
    garden = api.get("/garden", project=api.project)
    assert [(leaf["id"], leaf["days_left"]) for leaf in garden["falling"]] == [(minor, 6)]
    assert garden["stages"] == {"sprout": 0, "green": 0, "yellow": 2, "fading": 1, "withered": 0, "soil": 0}
    assert api.post(f"/memories/{minor}/confirm")["confidence"] == 0.95


def test_a_withered_memory_leaves_packs_is_found_by_its_essence_and_comes_back_whole(api, clock):
    text = "The icon font is self-hosted on the asset server. It was moved there after the CDN outage."
    memory = api.remember(text, priority="P2")
    work(api, clock, 50)
    assert standing(api, memory) == (0.3, "fading")
    work(api, clock, 1)
    assert standing(api, memory)[1] == "soil"
    pack = api.recall("where is the icon font hosted")
    assert pack["items"] == [] and f"{memory}, is archived" in pack["warnings"][0]
    (hit,) = api.get("/search", q="icon font", project=api.project)["hits"]
    assert (hit["archived"], hit["text"]) == (True, "The icon font is self-hosted on the asset server.")
    assert api.post(f"/memories/{memory}/restore")["confidence"] == 0.7
    assert api.recall("where is the icon font hosted")["items"][0]["text"] == text


@pytest.mark.slow
def test_the_result_does_not_depend_on_how_often_the_service_ran(tmp_path):
    def year(folder, nightly):
        clock = Clock()
        with running(folder, clock=clock) as api:
            ids = [api.remember(f"Fact about {name}", priority=p) for name, p in (("tea", "P1"), ("ink", "P2"))]
            seen = []
            for gap in (1, 2, 9, 1, 1, 45, 3, 1, 20, *[2] * 12):
                for _ in range(gap):
                    clock.wait(1)
                    if nightly:
                        api.app.maintenance.run_tasks()
                api.recall("zzz")
                seen.append([standing(api, memory) for memory in ids])
        with running(folder, clock=clock) as api:
            assert [standing(api, memory) for memory in ids] == seen[-1]
        return seen

    often = year(tmp_path / "often", nightly=True)
    assert often == year(tmp_path / "seldom", nightly=False)
    assert often[-1][1][1] == "soil"


def test_a_project_left_alone_for_a_year_does_not_come_back_empty(api, clock):
    memory = api.remember("The icon font is self-hosted", priority="P2")
    work(api, clock, 20)
    clock.wait(365)
    api.app.maintenance.run_tasks()
    assert standing(api, memory) == (0.4, "fading")
    assert section(api.recall("icon font"), "related") == [memory]


def test_being_returned_is_not_enough_to_live_for_ever(tmp_path, clock, monkeypatch):
    monkeypatch.setenv("TREERING_HITS_COUNT_FOR_DAYS", "10")
    monkeypatch.setenv("TREERING_SPARE_WANTED_DAYS", "5")
    monkeypatch.setenv("TREERING_DECAY_P1", "0.02")
    with running(tmp_path / "data", clock=clock) as api:
        memory = api.remember("The icon font is self-hosted")
        work(api, clock, 10, "icon font")
        assert standing(api, memory) == (0.8, "green")
        work(api, clock, 26, "icon font")
        assert standing(api, memory)[1] == "soil"


def test_outcomes_that_open_events_rest_on_never_wither(api, clock):
    first, aside = api.add("Choose a queue"), api.add("Draw a logo")
    needed, unneeded = api.done(first, "Redis streams"), api.done(aside, "A green leaf")
    second = api.add("Write the worker", first)
    api.done(second, "One process per queue")
    task = api.add("Retry failed jobs", second)
    work(api, clock, 110)
    assert [standing(api, m)[1] for m in (needed, unneeded)] == ["fading", "soil"]
    assert needed in section(api.recall(task), "decisions")
    assert unneeded in section(api.recall(api.add("Print stickers", aside)), "decisions")


def test_confidence_breaks_a_tie_but_buries_no_answer(api, clock):
    answer = api.remember("Invoices are numbered per country", priority="P2")
    work(api, clock, 45)
    api.post(f"/memories/{api.remember('Invoices are sent as PDF')}/confirm")
    assert api.search("How are invoices numbered?", peek=True)[0] == answer
    first, second = (api.remember("Receipts are kept for ten years", ref=ref) for ref in "ab")
    assert api.search("receipts", peek=True)[0] == second
    api.post(f"/memories/{first}/confirm")
    assert api.search("receipts", peek=True)[0] == first


@pytest.mark.real_model
@pytest.mark.slow
def test_what_is_wanted_now_and_then_or_was_confirmed_is_spared(api, clock):
    monthly = api.remember("Invoices are numbered per country", priority="P2")
    vouched = api.remember("The vault key is in the safe", priority="P2", certainty="confirmed")
    for _ in range(4):
        work(api, clock, 40)
        assert api.recall("invoice numbers")["items"][0]["id"] == monthly
    assert standing(api, vouched) == (0.3, "fading")
    work(api, clock, 91)
    assert standing(api, monthly)[1] == "soil"


@pytest.mark.parametrize("days", [3650, -3650])
def test_a_clock_that_jumps_for_one_request_changes_no_ageing(api, clock, days):
    asked, other = api.remember("Invoices are kept in Postgres."), api.remember("The office closes at six.")
    work(api, clock, 3)
    clock.wait(days)
    assert api.search("invoices in Postgres")[0] == asked
    api.app.maintenance.run_tasks()
    clock.wait(-days)
    work(api, clock, 30)
    undisturbed = round(0.7 - 33 * api.app.config.decay_p1, 4)
    assert api.get(f"/memories/{other}")["confidence"] == undisturbed
    assert api.get(f"/memories/{asked}")["confidence"] == undisturbed


def test_a_memory_stored_while_the_clock_was_ahead_ages(api, clock):
    api.remember("The office closes at six.")
    work(api, clock, 1)
    clock.wait(3650)
    stored = api.remember("Invoices are kept in Postgres.")
    api.app.maintenance.run_tasks()
    clock.wait(-3650)
    work(api, clock, 11)
    assert api.get(f"/memories/{stored}")["confidence"] == round(0.7 - 10 * api.app.config.decay_p1, 4)
