"""The web page, as a person uses it."""

import random
import re
from itertools import combinations

import pytest
from playwright.sync_api import expect
from support.browser import chromium, listening, opened

HOSTILE = "<img src=/x onerror=\"document.title='owned'\"><script>document.title='owned'</script></textarea>&amp;"
BOXES = "nodes => Object.fromEntries(nodes.map(node => [node.id, node.getBoundingClientRect().toJSON()]))"


# Not for the session: Playwright keeps an event loop running in this thread, which other tests need for their own.
@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def origin(shared):
    with listening(shared) as url:
        yield url


@pytest.fixture
def tab(browser, origin, api):
    with opened(browser, origin, api.project) as found:
        yield found


def feedback(api, event, **fields):
    assert api.post(f"/events/{event}/feedback", feedback=fields)["accepted"]


def inside(inner, outer):
    return all(inner[side] >= outer[side] for side in ("left", "top")) and all(
        inner[side] <= outer[side] for side in ("right", "bottom")
    )


def overlap(a, b):
    return a["left"] < b["right"] and b["left"] < a["right"] and a["top"] < b["bottom"] and b["top"] < a["bottom"]


def test_the_graph_lights_the_chain_and_follows_the_keyboard(api, tab):
    tokens = api.add("Choose the token format")
    store = api.add("选择令牌的存储", tokens)
    login = api.add("Build the login", store)
    aside = api.add("Draw a logo")
    old = api.done(tokens, "Opaque tokens, because they are simple.")
    api.supersede(old, "Signed JWTs, because two services check them.", "a second service came")

    tab.open("graph")
    expect(tab.panel).to_contain_text("1 of 4 events done")
    for event, standing in (tokens, "Done"), (store, "Ready"), (login, "Waiting"):
        expect(tab.find(f"#{event} .standing")).to_have_text(standing)
    tab.find(f"#{login}").click()
    expect(tab.find(".node.highlighted")).to_have_count(3)
    expect(tab.find("path.highlighted")).to_have_count(2)
    expect(tab.find(f"#{aside}.highlighted")).to_have_count(0)
    expect(tab.find(".timeline")).to_contain_text("Signed JWTs")
    expect(tab.find(".timeline del")).to_contain_text("Opaque tokens")

    tab.press("ArrowLeft")
    expect(tab.find(".panel h2")).to_have_text("选择令牌的存储")
    tab.page.reload()
    expect(tab.find(f"#{store}")).to_have_attribute("aria-selected", "true")
    tab.page.go_back()
    expect(tab.find(".panel h2")).to_have_text("Build the login")

    tab.press("Escape", "/")
    tab.page.keyboard.type("logo")
    expect(tab.find(".node.match")).to_have_id(aside)
    tab.press("Enter")
    expect(tab.find(".panel h2")).to_have_text("Draw a logo")
    tab.click("Done")
    expect(tab.find(".node")).to_have_count(3)
    api.done(aside, "A tree, because of the name.")
    expect(tab.find(".node")).to_have_count(2)


def test_frames_that_wait_for_each_others_parts_are_drawn(api, tab):
    left, right = api.add("Server"), api.add("Client")
    schema, form = api.add("Write the schema", parent=left), api.add("Sketch the form", parent=right)
    parts = {
        left: [schema, api.add("Validate", form, parent=left)],
        right: [form, api.add("Bind", schema, parent=right)],
    }
    tab.open("graph")
    expect(tab.find(".canvas path")).to_have_count(2)
    boxes = tab.find(".node").evaluate_all(BOXES)
    assert not overlap(boxes[left], boxes[right])
    assert all(inside(boxes[part], boxes[frame]) for frame in parts for part in parts[frame])


def test_a_thousand_events_fit_without_overlap_and_can_be_found(api, tab):
    chance = random.Random(6)
    # Stored directly, because the layout needs no vectors.
    with api.app.store.transaction("add") as tx:
        events = [tx.event(None, project=api.project, title=f"Step {n:04}").id for n in range(1000)]
        for n in range(1, 700):
            for earlier in {n - 1} if n < 100 else {chance.randrange(n - 40, n) for _ in range(n % 3)}:
                tx.link("depends_on", events[n], events[earlier])
        for n in range(710, 900):
            tx.link("part_of", events[n], events[700 + n % 10])

    tab.open("graph")
    expect(tab.find(".node")).to_have_count(1000)
    tab.press("f")
    (port,) = tab.find(".viewport").evaluate_all(BOXES).values()
    cards = tab.find(".card").evaluate_all(BOXES)
    assert all(inside(card, port) for card in cards.values())
    assert not any(overlap(a, b) for a, b in combinations(cards.values(), 2))

    tab.page.get_by_label("Find an event").fill("0099")
    tab.press("Enter")
    expect(tab.find(".node.highlighted")).to_have_count(100)
    chosen = tab.find(f"#{events[99]}")
    expect(chosen.locator(".title")).to_be_in_viewport()
    before = chosen.bounding_box()
    tab.page.mouse.move(300, 300)
    tab.page.mouse.down()
    tab.page.mouse.move(360, 300, steps=2)
    tab.page.mouse.up()
    assert chosen.bounding_box()["x"] == pytest.approx(before["x"] + 60, abs=1)
    expect(chosen).to_have_attribute("aria-selected", "true")
    tab.press("+")
    assert chosen.bounding_box()["width"] > before["width"]


def test_the_playground_explains_a_pack_and_reinforces_nothing(api, tab):
    steps = [api.add(title) for title in ("Pick a queue", "Pick a cache", "Pick a database")]
    outcomes = [
        api.done(step, f"{name}, because the team has run it in production for years and knows how it fails.")
        for step, name in zip(steps, ("RabbitMQ", "Memcached", "Postgres"), strict=True)
    ]
    api.add("Deploy the worker", *steps)

    tab.open("recall")
    tab.page.get_by_label("Task").fill("Deploy the worker")
    expect(tab.find(".packed .item", has_text="RabbitMQ")).to_contain_text("the task depends on it")
    tab.find("[type=range]").press("Home")
    expect(tab.find(".packed h2")).to_contain_text("of 50 tokens")
    expect(tab.find(".left-out")).to_contain_text("No room in the budget")
    tab.click("Show as the agent reads it")
    expect(tab.find("pre")).to_have_text(api.recall("Deploy the worker", budget=50, peek=True)["text"])
    assert "budget=50" in tab.page.url
    assert [api.get(f"/memories/{memory}")["confidence"] for memory in outcomes] == [0.7] * 3


def test_a_memory_is_found_confirmed_superseded_and_forgotten_by_keyboard(api, tab):
    old = api.remember("Invoices are sent on the first of the month.")
    api.remember("Reminders follow a week later.", links=[old])
    api.remember("The logo is green.")
    tab.open("memories")
    expect(tab.find(".row")).to_have_count(3)
    tab.press("/")
    tab.page.keyboard.type("invoices")
    expect(tab.find(".row").first).to_contain_text("Invoices")
    expect(tab.find(".rows")).not_to_contain_text("logo")
    tab.press("Enter")
    expect(tab.find("section", has_text="Backlinks")).to_contain_text("Reminders follow")

    tab.press("c")
    expect(tab.find(".stage-filters .green b")).to_have_text("1")
    assert api.get(f"/memories/{old}")["certainty"] == "confirmed"

    tab.press("s")
    tab.page.get_by_label("What holds now").fill("Invoices are sent every Friday.")
    tab.page.get_by_label("Why it changed").fill("客户要求每周对账")
    tab.press("Control+Enter")
    expect(tab.find(".timeline li")).to_have_text([re.compile("Friday.*客户要求"), re.compile("first of the month")])
    new = api.get(f"/memories/{old}")["superseded_by"]

    tab.press("x", "Enter")  # the focus starts on Cancel
    expect(tab.find("dialog[open]")).to_have_count(0)
    assert api.get(f"/memories/{new}")["current"]
    tab.press("x", "Tab", "Enter")
    expect(tab.panel).to_contain_text("No memory is selected")
    api.refused(404, "GET", f"/memories/{new}")


def test_an_archived_memory_is_restored_and_a_conflict_settled(api, tab):
    archived = api.remember("The staging box is called moss.")
    older, newer = api.remember("The timeout is 30 seconds."), api.remember("The timeout is 60 seconds.")
    with api.app.store.transaction("archive") as tx:
        tx.memory(archived, archived=True)

    tab.open("memories", shelf="soil")
    tab.find(".row").click()
    tab.click("Restore")
    expect(tab.find(".rows")).to_contain_text("Nothing here")
    assert api.get(f"/memories/{archived}")["stage"] != "soil"

    tab.find(".stage-filters .conflicts").click()
    tab.find(".row", has_text="30 seconds").click()
    tab.click("Keep the other")
    expect(tab.find(".stage-filters .superseded b")).to_have_text("1")
    assert api.get(f"/memories/{older}")["superseded_by"] == newer


def test_the_inbox_follows_a_run_and_keeps_a_half_typed_answer(api, tab):
    money = api.add("Choose how money is stored")
    cents = api.done(money, "Whole cents, because floats round wrongly.")
    refund, dinar = api.add("Refund an order"), api.add("Invoice in dinar", money)
    feedback(api, refund, result="question", question="May support refund after 30 days?")
    tab.open("inbox")
    answer = tab.page.get_by_label("Answer for Refund an order")
    answer.fill("Yes, up to 90 days")

    lease = api.post(f"/events/{dinar}/lease", agent="worker-1", seconds=600)["lease"]
    api.post(f"/events/{dinar}/renew", lease=lease, activity="running the tests")
    expect(tab.find(".item.doing")).to_contain_text("running the tests")
    challenge = {"result": "challenge", "decision": cents, "reason": "The dinar has three decimals."}
    api.post(f"/events/{dinar}/feedback", lease=lease, feedback=challenge)
    expect(tab.find(".asked")).to_have_count(2)
    expect(tab.find(".timeline")).to_contain_text("three decimals")
    expect(answer).to_be_focused()

    tab.press("Control+Enter")
    expect(tab.find(".asked")).to_have_count(1)
    expect(tab.find("#asked")).to_have_text("1")
    assert "Yes, up to 90 days" in api.recall(refund)["text"]
    tab.page.get_by_label("My answer replaces it").check()
    tab.find("textarea").fill("Thousandths in an integer.")
    tab.click("Answer")
    expect(tab.find(".questions")).to_contain_text("Nothing needs you")
    assert not api.get(f"/memories/{cents}")["current"]
    assert api.event(refund)["ready"] and api.event(dinar)["ready"]


def test_stored_text_stays_text_in_every_view(api, tab):
    api.project = tab.project = HOSTILE
    api.post("/projects", name=HOSTILE, goal=HOSTILE)
    first = api.add(HOSTILE, description=HOSTILE, acceptance=[HOSTILE], tags=[HOSTILE], ref=HOSTILE)
    second = api.add("Then ask", first)
    memory = api.supersede(api.done(first, f"Old {HOSTILE}", rejected=[HOSTILE]), HOSTILE, HOSTILE)
    feedback(api, second, result="question", question=HOSTILE)

    for view, fields, place in (
        ("graph", {"event": first}, ".panel h2"),
        ("recall", {"task": second}, ".packed"),
        ("inbox", {}, ".asked"),
        ("memories", {"memory": memory}, ".timeline"),
    ):
        tab.open(view, **fields)
        expect(tab.find(place)).to_contain_text(HOSTILE)
        expect(tab.find("main img, body script")).to_have_count(0)
    tab.press("s")
    expect(tab.find("dialog textarea")).to_have_value(HOSTILE)
    expect(tab.page).to_have_title(f"{HOSTILE} · memories · Treering")


def test_empty_views_projects_and_the_theme(api, tab):
    api.add("Elsewhere", project="another project")
    tab.open("graph")
    for key, words in enumerate(
        ("No events yet", "What would an agent be told?", "No memories yet", "Nothing needs"), 1
    ):
        tab.press(str(key))
        expect(tab.find("main")).to_contain_text(words)
    tab.press("1", "?")
    expect(tab.find("#keys")).to_be_visible()
    tab.press("Escape")
    tab.find("#project").select_option("another project")
    expect(tab.find(".node")).to_contain_text("Elsewhere")

    light, dark = "rgb(246, 245, 241)", "rgb(19, 22, 20)"
    expect(tab.find("body")).to_have_css("background-color", light)
    tab.page.emulate_media(color_scheme="dark")
    expect(tab.find("body")).to_have_css("background-color", dark)
    tab.find("#theme").click()
    tab.page.reload()
    expect(tab.find("body")).to_have_css("background-color", light)


def test_activity_shows_each_prompt_and_takes_a_mark_or_an_undo_in_one_click(api, tab):
    fact, old = api.remember("Refund webhooks are retried five times."), api.remember("Use tabs.", priority="P0")
    for prompt in "How often are refund webhooks retried?", "ok", HOSTILE:
        api.post("/injections", project=api.project, session="s/1", prompt=prompt)
    api.supersede(old, "Use spaces.", "the formatter does")

    tab.open("activity", session="s/1")
    expect(tab.find(".prompt .said")).to_have_text([HOSTILE, "ok", "How often are refund webhooks retried?"])
    expect(tab.find(".prompt").nth(1)).to_contain_text("Nothing was added")
    shown = tab.find(".prompt .entry", has_text="five times")
    expect(shown).to_contain_text(re.compile(r'\d+ tokens · .*shares "refund"'))
    shown.get_by_role("button", name="Noisy").click()
    expect(tab.panel).to_contain_text("For “How often are refund webhooks retried?”")
    tab.press("w")
    expect(shown.locator(".struck")).to_be_visible()
    assert not api.get(f"/memories/{fact}")["current"]
    tab.click("Take back")
    expect(tab.panel).to_be_hidden()
    assert api.get(f"/memories/{fact}")["current"]

    expect(tab.find(".taught")).to_contain_text("In place of “Use tabs.”")
    tab.click("Undo")
    expect(tab.panel).to_contain_text("Restored “Use tabs.”")
    assert api.get(f"/memories/{old}")["current"]


def test_failures_are_explained_and_lose_nothing(api, tab):
    tab.allowed = "Failed to load resource"
    memory = api.remember("Backups run at night.")
    tab.open("graph", event="e000000000000")
    expect(tab.panel).to_contain_text(api.refused(404, "GET", "/events/e000000000000", project=api.project)["cause"])

    tab.open("memories", memory=memory)
    tab.click("Supersede")
    api.supersede(memory, "Backups run every hour.", "someone else was quicker")
    tab.page.get_by_label("Why it changed").fill("my reason")
    tab.press("Enter")
    expect(tab.find(".form-error")).to_contain_text("superseded")
    expect(tab.page.get_by_label("Why it changed")).to_have_value("my reason")

    tab.page.context.set_offline(True)
    expect(tab.find("#offline")).to_be_visible()
    tab.page.context.set_offline(False)
    expect(tab.find("#offline")).to_be_hidden()


def test_a_new_store_says_how_to_begin(browser, fresh):
    with listening(fresh) as url, opened(browser, url, None) as tab:
        tab.page.goto(url)
        expect(tab.find("main")).to_contain_text("treering init")
