"""The web page, as a person uses it."""

import random
import re
from itertools import combinations

import pytest
from playwright.sync_api import expect
from support.browser import listening, opened
from support.history import History
from support.processes import wait_until
from support.transcripts import agent, say, stored, user

HOSTILE = "<img src=/x onerror=\"document.title='owned'\"><script>document.title='owned'</script></textarea>&amp;"
BOXES = "nodes => Object.fromEntries(nodes.map(node => [node.id, node.getBoundingClientRect().toJSON()]))"
# Gives the text's and the ground's colour of each kind of label, on the page and in a panel, as they are painted.
LABEL_COLOURS = """tones => {
    const pen = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true}), found = {};
    const paint = (colour) => {
        pen.fillStyle = colour;
        pen.fillRect(0, 0, 1, 1);
        return [...pen.getImageData(0, 0, 1, 1).data.slice(0, 3)];
    };
    for (const tone of tones) for (const kind of ["standing", "badge"]) for (const place of ["body", ".panel"]) {
        const label = document.querySelector(place).appendChild(document.createElement("span"));
        label.className = `${kind} ${tone}`;
        paint(getComputedStyle(label.parentNode).backgroundColor);
        const ground = paint(getComputedStyle(label).backgroundColor);
        found[`${label.className} in ${place}`] = [paint(getComputedStyle(label).color), ground];
    }
    return found;
}"""


@pytest.fixture(scope="module")
def origin(shared):
    with listening(shared) as url:
        yield url


@pytest.fixture
def tab(browser, origin, api):
    with opened(browser, origin, api.project) as found:
        yield found


@pytest.fixture
def fresh_tab(browser, fresh):
    with listening(fresh) as url, opened(browser, url, fresh.project) as found:
        yield found


def feedback(api, event, **fields):
    assert api.post(f"/events/{event}/feedback", feedback=fields)["accepted"]


def luminance(colour):
    """As WCAG defines it."""
    channels = (value / 255 for value in colour)
    red, green, blue = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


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
    expect(tab.find("section", has_text="Decision chain")).to_contain_text("Signed JWTs")
    expect(tab.find("section", has_text="rejected nearby")).to_contain_text("Opaque tokens: a second service came")
    expect(tab.find(".timeline del")).to_contain_text("Opaque tokens")

    tab.press("ArrowLeft")
    expect(tab.find(".panel h2")).to_have_text("选择令牌的存储")
    tab.page.reload()
    expect(tab.find(f"#{store}")).to_have_attribute("aria-selected", "true")
    tab.page.go_back()
    expect(tab.find(".panel h2")).to_have_text("Build the login")

    tab.press("Escape", "/")
    tab.page.keyboard.type("logo")
    expect(tab.find(".node.match .title")).to_have_text(["Draw a logo"])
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


def test_a_thousand_events_fit_without_overlap_and_can_be_found(fresh, fresh_tab):
    chance, tab = random.Random(6), fresh_tab
    # Stored directly, because the layout needs no vectors. In the shared service, other tests would meet their backlog.
    with fresh.app.store.transaction("add") as tx:
        events = [tx.event(None, project=fresh.project, title=f"Step {n:04}").id for n in range(1000)]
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

    api.remember("Never deploy on Friday.", priority="P0")
    tab.page.evaluate("dispatchEvent(new Event('focus'))")  # as on coming back from a terminal
    expect(tab.find("pre")).to_contain_text("Friday")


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
    tab.page.get_by_label("Why it changed").fill("客户要求每周对账")
    tab.press("Enter")
    expect(tab.find(".form-error")).to_contain_text("The text is unchanged")
    tab.page.get_by_label("What holds now").fill("Invoices are sent every Friday.")
    tab.press("Control+Enter")
    expect(tab.find(".timeline li")).to_have_text([re.compile("Friday.*客户要求"), re.compile("first of the month")])
    new = api.get(f"/memories/{old}")["superseded_by"]

    tab.press("x")
    expect(tab.find("dialog button:focus")).to_have_text("Cancel")
    tab.press("Enter")
    expect(tab.find("dialog[open]")).to_have_count(0)
    assert api.get(f"/memories/{new}")["current"]
    tab.press("x")
    expect(tab.find("dialog[open]")).to_contain_text("an earlier version")
    tab.press("Tab", "Enter")
    expect(tab.panel).to_contain_text("No memory is selected")
    api.refused(404, "GET", f"/memories/{new}")


def test_an_archived_memory_is_restored_and_a_conflict_settled(api, tab):
    archived = api.remember("The staging box is called moss.")
    older, newer = api.remember("The timeout is 30 seconds.", priority="P0"), api.remember("The timeout is 60 seconds.")
    with api.app.store.transaction("archive") as tx:
        tx.memory(archived, archived=True)

    tab.open("memories", shelf="soil")
    tab.find(".row").click()
    tab.click("Restore")
    expect(tab.find(".rows")).to_contain_text("Nothing here")
    assert api.get(f"/memories/{archived}")["stage"] != "soil"

    tab.find(".stage-filters .conflicts").click()
    tab.find(".row", has_text="30 seconds").click()
    beside_sixty = tab.find(".side", has_text="60 seconds")
    expect(beside_sixty).to_contain_text("becomes a rule")
    beside_sixty.get_by_role("button").dblclick()
    expect(tab.find(".stage-filters .superseded b")).to_have_text("1")
    expect(tab.find("#toasts")).to_contain_text("Kept “The timeout is 60 seconds.”")
    assert api.get(f"/memories/{older}")["superseded_by"] == newer

    tab.click("Undo")
    tab.find(".side", has_text="30 seconds").get_by_role("button").click()
    expect(tab.panel).to_contain_text("Was in conflict with")
    assert api.get(f"/memories/{newer}")["superseded_by"] == older
    tab.page.reload()
    tab.click("Open the conflict again")
    expect(tab.find(".stage-filters .conflicts b")).to_have_text("2")


def test_the_inbox_follows_a_run_and_keeps_a_half_typed_answer(api, tab):
    money = api.add("Choose how money is stored")
    cents = api.done(money, "Whole cents, because floats round wrongly.", constraints=["Round half up."])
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
    expect(tab.find(".own .asked")).to_have_count(2)
    expect(tab.find(".timeline")).to_contain_text("three decimals")
    expect(answer).to_be_focused()

    tab.press("Control+Enter")
    expect(tab.find(".own .asked")).to_have_count(1)
    wait_until(lambda: tab.find("#asked").inner_text() == str(len(api.get("/inbox")["questions"])))
    assert "Yes, up to 90 days" in api.recall(refund)["text"]
    card = tab.find(".own .asked")
    expect(card).to_contain_text(re.compile("holds now.*how money is stored.*Whole cents.*challenged.*three decimals"))
    card.get_by_label("My answer replaces it").check()
    expect(card.get_by_text("Round half up.")).to_be_visible()
    card.locator("textarea").fill("  ")
    tab.press("Control+Enter")
    expect(card.locator(".form-error")).to_contain_text("The answer is empty")
    card.locator("textarea").fill("Thousandths in an integer.")
    api.add("Export the ledger", money)
    expect(card).to_contain_text("Holds 1 other event")
    card.get_by_role("link", name="Invoice in dinar").click()
    expect(tab.find(f"#{money}")).to_contain_text("challenged")
    expect(tab.find(".timeline .warning")).to_have_text("Challenged: The dinar has three decimals.")
    tab.page.go_back()
    card.get_by_role("button", name="Answer").click()
    expect(tab.find(".questions")).to_contain_text("Nothing needs you")
    assert api.event(money)["outcome"] == "Thousandths in an integer."
    assert api.event(refund)["ready"] and api.event(dinar)["ready"]
    tab.click("Undo")
    expect(tab.find("#toasts")).to_contain_text("Undone")
    assert api.event(money)["outcome_id"] == cents


def test_a_link_leads_to_its_question_and_a_double_click_answers_only_that(api, tab):
    events = [api.add(f"Ship to {country}") for country in ("Oman", "Peru", "Fiji", "Chad", "Laos")]
    for event in events:
        feedback(api, event, result="question", question="Which carrier?")
    last = api.get("/inbox", project=api.project)["questions"][-1]["event"]
    tab.open("graph", event=last["id"])
    tab.panel.get_by_role("link", name="Answer in the inbox").click()
    expect(tab.find(".asked[aria-current] h2", has_text=last["title"])).to_be_in_viewport()

    cards = tab.find(".own .asked")
    cards.nth(1).locator("textarea").fill("Perhaps the po")
    cards.first.locator("textarea").fill("The post")
    cards.first.get_by_role("button").click()
    expect(cards).to_have_count(4)
    cards.first.get_by_role("button").hover()  # where the second click of a slow double click lands
    tab.page.mouse.down(click_count=2)
    tab.page.mouse.up(click_count=2)
    assert cards.first.locator("textarea").input_value() == "Perhaps the po"
    assert sum(url.endswith("/answer") for url in tab.requests) == 1


def test_a_rule_shows_its_paths_and_its_new_version_can_be_undone(api, tab):
    rule = api.remember("Mock the clock.", heading="In tests only", paths=["tests/**/*.py"], priority="P0")
    tab.page.set_viewport_size({"width": 390, "height": 780})
    tab.open("memories")
    expect(tab.page.get_by_role("link", name="Files")).to_be_in_viewport(ratio=1)
    tab.find(".row", has_text="only in tests/**/*.py").click()
    tab.click("Supersede")
    tab.page.get_by_label("What holds now").fill("Pass a fake calendar in.")
    tab.page.get_by_label("Why it changed").fill("mocks leak")
    tab.press("Enter")
    expect(tab.find(".row")).to_have_text([re.compile("In tests only.*fake calendar.*rule.*only in tests/")])
    tab.click("Undo")
    expect(tab.find(".statement")).to_have_text("Mock the clock.")
    assert api.get(f"/memories/{rule}")["current"]


def test_stored_text_stays_text_in_every_view(api, tab):
    api.project = tab.project = HOSTILE
    api.post("/projects", name=HOSTILE, goal=HOSTILE)
    first = api.add(HOSTILE, description=HOSTILE, acceptance=[HOSTILE], tags=[HOSTILE], ref=HOSTILE)
    second = api.add("Then ask", first)
    memory = api.supersede(api.done(first, f"Old {HOSTILE}", rejected=[HOSTILE]), HOSTILE, HOSTILE)
    feedback(api, second, result="question", question=HOSTILE)
    rivals = [api.remember(f"{word} {HOSTILE}", files=[HOSTILE.replace("/", "")]) for word in ("Yes", "No")]
    with api.app.store.transaction("relate") as tx:
        tx.link("conflicts_with", *rivals)

    for view, fields, place in (
        ("graph", {"event": first}, ".panel h2"),
        ("recall", {"task": second}, ".packed"),
        ("inbox", {}, ".own .asked"),
        ("review", {}, ".conflict"),
        ("files", {"path": HOSTILE.replace("/", "")}, ".timeline"),
        ("memories", {"memory": memory}, ".timeline"),
    ):
        tab.open(view, **fields)
        expect(tab.find(place).first).to_contain_text(HOSTILE)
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
    tab.page.goto(f"{tab.origin}/ui{tab.find('.prompt .head a').last.get_attribute('href')}")
    expect(tab.find(".prompt[aria-current] .said")).to_have_text("How often are refund webhooks retried?")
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
    tab.allowed_status = 409
    memory = api.remember("Backups run at night.")
    tab.open("graph", event="Pay")
    expect(tab.panel).to_contain_text(api.refused(404, "GET", "/events/Pay", project=api.project)["cause"])
    api.add("Pay")
    expect(tab.find(".panel h2")).to_have_text("Pay")

    tab.open("memories", memory=memory)
    tab.click("Supersede")
    tab.page.get_by_label("What holds now").fill("Backups run at noon.")
    tab.page.go_back()
    expect(tab.find("dialog textarea")).to_have_count(0)
    tab.page.go_forward()
    tab.click("Supersede")
    expect(tab.page.get_by_label("What holds now")).to_have_value("Backups run at noon.")
    api.supersede(memory, "Backups run every hour.", "someone else was quicker")
    tab.page.get_by_label("Why it changed").fill("my reason")
    tab.press("Enter")
    expect(tab.find(".form-error")).to_contain_text("superseded")
    expect(tab.page.get_by_label("Why it changed")).to_have_value("my reason")

    tab.page.context.set_offline(True)
    expect(tab.find("#offline")).to_be_visible()
    tab.press("Enter")
    expect(tab.find(".form-error")).to_contain_text("did not answer")
    with tab.page.expect_event("requestfailed", lambda request: "/ui/data/memories" in request.url):
        tab.click("Cancel")
        tab.page.evaluate("dispatchEvent(new Event('focus'))")
    expect(tab.find(".row")).to_have_count(1)
    tab.page.context.set_offline(False)
    expect(tab.find("#offline")).to_be_hidden()


def test_a_new_store_says_how_to_begin_and_the_page_follows_init(fresh, fresh_tab):
    tab = fresh_tab
    tab.page.goto(tab.origin)
    expect(tab.find("main")).to_contain_text("treering init")
    fresh.remember("Prefer short commit subjects.", project="global")
    expect(tab.find("#project")).to_have_value("global")
    fresh.add("Sketch the shop")
    expect(tab.find(".node")).to_contain_text("Sketch the shop")
    fresh.post("/projects", name="store")
    expect(tab.find("#project")).to_have_value("store")
    tab.page.go_back()
    expect(tab.find("#project")).to_have_value("shop")
    fresh.remember("An agent works here.", project="blog")
    expect(tab.find("#banner")).to_contain_text("blog")
    expect(tab.find("#project")).to_have_value("shop")
    fresh.post("/projects/rename", name="shop", to="market", confirm=True)
    expect(tab.find("#project")).to_have_value("market")


def test_an_answer_to_a_question_that_was_answered_elsewhere_is_refused_and_kept(api, tab):
    tab.allowed_status = 409
    event, abroad = api.add("Send receipts"), api.add("Publish the essay", project=f"{api.project} too")
    feedback(api, event, result="question", question="Which mail service?")
    log = "The check `pytest` failed (status 1):\n" + "=" * 500 + "\nE   KeyError: 'slug'\n==== 1 failed ===="
    api.post(f"/events/{abroad}/feedback", feedback={"result": "failed", "reason": log}, max_attempts=1)
    tab.open("inbox")
    expect(tab.find(".elsewhere .asked", has_text="Publish the essay").locator(".statement")).to_contain_text(
        "failed (status 1): KeyError: 'slug'"
    )
    stale = tab.find(".own .asked", has_text="Which mail service?")
    stale.locator("textarea").fill("Yes, Mailgun")

    api.post(f"/events/{event}/answer", answer="Postmark")
    feedback(api, event, result="question", question="May I delete the old receipts?")
    tab.press("Control+Enter")
    expect(stale.locator(".form-error")).to_contain_text("It now asks: May I delete the old receipts?")
    tab.page.reload()
    expect(stale).to_contain_text("No longer open")
    expect(tab.find(".own textarea").first).to_have_value("Yes, Mailgun")
    expect(tab.find(".own textarea").last).to_have_value("")
    tab.click("Discard my text")
    expect(tab.find(".own .asked")).to_have_count(1)
    assert len(api.event(event)["answers"]) == 1


def test_waiting_work_is_listed_whole_and_the_panel_scrolls_and_a_pinch_zooms(api, tab):
    first, dropped = api.add("Sign the contract"), api.add("Fax the contract")
    api.post(f"/events/{dropped}/abandon", reason="Nobody has a fax")
    with api.app.store.transaction("add") as tx:
        steps = [tx.event(None, project=api.project, title=f"Step {n}").id for n in range(22)]
        for step in steps:
            tx.link("depends_on", step, first)
    api.app.linker.index_only(steps)
    tab.open("graph")
    waiting = tab.find(".panel section", has_text="Waiting (22)")
    waiting.get_by_text("and 7 more").click()
    api.post(f"/events/{api.add('Frame the contract')}/defer", reason="No wall yet")
    expect(tab.find(".panel section", has_text="Deferred (1)")).to_contain_text("until it is resumed: No wall yet")
    expect(waiting.get_by_role("link", name="Step 21 for Sign the contract")).to_be_visible()
    colour = "label => getComputedStyle(label).color"
    assert len({tab.find(f"#{event} .standing").evaluate(colour) for event in (steps[0], dropped)}) == 2

    tab.find(".panel h2").click()
    tab.press("ArrowDown")
    tab.page.wait_for_function("() => document.querySelector('.panel').scrollTop > 0")
    assert "event=" not in tab.page.url

    before, touch = tab.find(f"#{first}").bounding_box()["width"], tab.page.context.new_cdp_session(tab.page)
    for kind, spread in ("touchStart", 50), ("touchMove", 75), ("touchMove", 100):
        fingers = [{"x": 400 + side * spread, "y": 400, "id": side + 1} for side in (-1, 1)]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    assert tab.find(f"#{first}").bounding_box()["width"] == pytest.approx(2 * before, rel=0.02)


def test_what_a_session_taught_comes_first_and_forgetting_its_turn_says_what_goes(api, tab):
    say(api, user("Always run the linter before you commit."), agent("Understood, I will lint first."))
    say(api, user("What does the cart module export?"), agent("A class for the basket, and its totals."))
    (learnt,) = stored(api, thread=None)
    tab.open("memories")
    expect(tab.find(".rows > *").nth(1)).to_have_text("Raw turns")
    tab.find(".row").first.click()
    tab.find("section", has_text="Learnt from this turn").get_by_role("link", name="said by user").click()
    expect(tab.find("section", has_text="What was learnt from it")).to_contain_text(learnt.text)
    expect(tab.panel.get_by_role("link", name="Session s1")).to_be_visible()
    tab.click("Forget")
    expect(tab.find("dialog section", has_text="Erased with it")).to_contain_text("learnt from a turn that goes")
    tab.click(re.compile(r"Forget \d memories"))
    expect(tab.panel).to_contain_text("No memory is selected")
    assert stored(api, thread=None) == []


def test_items_name_their_project_and_links_can_be_followed(api, tab):
    other = f"{api.project} too"
    api.post("/projects", name=api.project, goal="Sell quinces")
    api.remember("Quinces ripen in October.", heading="Harvest")
    note = api.remember("Quince jam follows the [[Harvest|harvest]], not `[[Harvest]]` or [[Frost]].")
    api.remember("Quince trees are pruned in winter.", project=other)
    api.add("Pack the quince jam")

    tab.open("memories", q="quince", memory=note)
    expect(tab.find(".statement a")).to_have_text(["harvest"])
    tab.find(".statement a").click()
    expect(tab.find(".panel h2")).to_have_text("Harvest")
    tab.page.go_back()
    expect(tab.find(".row")).to_have_count(2)
    tab.page.get_by_label("Scope").select_option("all")
    expect(tab.find(".row", has_text="pruned").locator(".project")).to_have_text(other)

    tab.open("recall", task="Pack the quince jam", scope="all")
    expect(tab.find(".packed section", has_text="This task")).to_contain_text("Goal: Sell quinces")
    tab.page.get_by_label("Task").fill("When are quince trees pruned?")
    pruned = tab.find(".packed .item", has_text="in winter")
    expect(pruned.locator(".project")).to_have_text(other)
    expect(pruned.locator(".why")).to_contain_text('"pruned" with the task')


def test_a_files_story_leads_to_a_commit_and_its_chain(api, tab):
    history = History(api)
    cached = history.commit("cart: cache the totals", "src/cart.py", "src/tax.py")
    history.revert(cached, "Totals went stale after a price change.")
    history.send()
    old = api.remember("Totals are summed in floats.", kind="decision", files=["src/cart.py"])
    api.supersede(old, "Totals are summed in cents.", "rounding")

    tab.open("files")
    tab.page.get_by_label("Find a file").fill("cart")
    tab.press("Enter")
    story = ("in cents", "floats.*Replaced: rounding", "Revert", "cache the totals.*Reverted: Totals went", "basket")
    expect(tab.find(".story .timeline li")).to_have_text([re.compile(words) for words in story])
    tab.find(".story li", has_text="Reverted:").locator(".decision").click()
    expect(tab.find(".panel .timeline li")).to_have_text([re.compile("cache the totals"), re.compile("Revert")])
    expect(tab.panel.get_by_role("button", name="Supersede")).to_have_count(0)
    tab.panel.get_by_role("link", name="src/tax.py").click()
    expect(tab.find(".story")).to_contain_text("reduced rate")

    tab.open("graph", event=api.add("Cache the totals of the cart"))
    expect(tab.find("section", has_text="Commits in its pack")).to_contain_text("Totals went stale")


def test_the_review_settles_a_proposal_and_a_conflict(api, tab, monkeypatch):
    for module in "proposals", "distill":
        monkeypatch.setattr(f"treering.service.features.capture.{module}.SURE", 1.1)
    say(api, user("We keep the invoices in the ledger bucket, because finance audits it."), agent("Noted it down."))
    pair = api.remember("The timeout is 30 seconds."), api.remember("The timeout is 60 seconds.")
    tab.open("review")
    tab.click("Remember it")
    expect(tab.find(".proposal")).to_have_count(0)
    tab.click("Keep both")
    expect(tab.find("main")).to_contain_text("Nothing waits for review")
    assert all(api.get(f"/memories/{memory}")["current"] for memory in pair) and stored(api, certainty="confirmed")


def test_every_stage_and_status_label_can_be_read(tab):
    tones = (
        "sprout green yellow fading withered soil superseded question held doing ready blocked deferred done abandoned"
    )
    tab.open("memories")
    for scheme in "light", "dark":
        tab.page.emulate_media(color_scheme=scheme)
        for label, (text, ground) in tab.page.evaluate(LABEL_COLOURS, tones.split(" ")).items():
            darker, lighter = sorted(luminance(colour) + 0.05 for colour in (text, ground))
            assert lighter / darker >= 4.5, (scheme, label)
