"""The page of a team's server, behind a proxy that ends TLS, in Chromium and in Firefox."""

import pytest
from playwright.sync_api import expect
from support.browser import listening, opened
from support.firefox import CONTROL, ENTER, firefox
from support.team_server import issue, team_server
from support.tls_proxy import tls_proxy


@pytest.fixture(scope="module")
def owner(tmp_path_factory):
    with team_server(tmp_path_factory.mktemp("team")) as api:
        api.remember_all(["Prefer short commit subjects.", "Write dates as ISO 8601."], project="global")
        api.add("Plan the merger", project="secret")
        yield api


@pytest.fixture(scope="module")
def origin(owner, tmp_path_factory):
    with listening(owner) as plain, tls_proxy(plain, tmp_path_factory.mktemp("proxy")) as url:
        yield url


@pytest.fixture
def tab(browser, origin):
    with opened(browser, origin, "shop", ignore_https_errors=True) as found:
        found.allowed_status = 401
        yield found


def sign_in(tab, token):
    tab.page.get_by_label("Token").fill(token)
    tab.press("Enter")


def test_signing_in_lands_on_a_readable_project_and_losing_the_token_closes_dialogs(owner, tab):
    memory, issued = owner.remember("Invoices go out on Friday.", project="billing"), issue(owner, "ann", "billing")
    tab.page.goto(f"{tab.origin}/ui#/memories?project=secret")
    sign_in(tab, "not a token")
    expect(tab.find(".form-error")).not_to_be_empty()
    sign_in(tab, issued["token"])
    expect(tab.find("#project")).to_have_value("billing")
    expect(tab.find("#banner")).to_contain_text("cannot read secret")

    tab.find(".row", has_text="short commit").click()
    expect(tab.panel).to_contain_text("can read global, but not change it")
    tab.find(".row", has_text="Invoices").click()
    tab.click("Confirm")
    expect(tab.panel).to_contain_text("confirmed note")
    tab.click("Supersede")
    tab.page.get_by_label("Why it changed").fill("half a reas")
    owner.ok("DELETE", "/tokens/ann")
    expect(tab.find("main h2")).to_have_text("Sign in")
    expect(tab.find("dialog[open]")).to_have_count(0)

    sign_in(tab, issue(owner, "ann", "billing")["token"])
    tab.click("Supersede")
    expect(tab.page.get_by_label("Why it changed")).to_have_value("half a reas")
    tab.press("Escape")
    tab.click("Sign out")
    expect(tab.find("main h2")).to_have_text("Sign in")
    assert tab.page.evaluate("localStorage.length + sessionStorage.length") == 0
    assert owner.get(f"/memories/{memory}")["current"]


def test_a_late_refusal_does_not_end_a_newer_sign_in(tab):
    tab.page.goto(f"{tab.origin}/ui")
    expect(tab.find("main h2")).to_have_text("Sign in")
    sign_in_meanwhile = """async () => {
        const { get, token } = await import("/ui/static/api.js"), refused = get("/projects").catch(() => "refused");
        token.set("newer");
        return [await refused, token.get()];
    }"""
    assert tab.page.evaluate(sign_in_meanwhile) == ["refused", "newer"]


def test_a_reader_is_told_so_and_gets_no_form(owner, tab):
    event = owner.add("Refund an order", project="support")
    owner.post(f"/events/{event}/feedback", feedback={"result": "question", "question": "After 30 days?"})
    tab.page.goto(f"{tab.origin}/ui#token={issue(owner, 'bob', 'support', access='read')['token']}&view=inbox")
    expect(tab.find("#read-only")).to_be_visible()
    expect(tab.find(".asked")).to_contain_text("can read support, but not change it")
    expect(tab.find("main textarea")).to_have_count(0)


@pytest.mark.browser
def test_the_main_flows_work_in_firefox(owner, origin, tmp_path):
    money = owner.add("Choose how money is stored")
    cents, dinar = owner.done(money, "Whole cents"), owner.add("Invoice in dinar", money)
    owner.post(f"/events/{dinar}/feedback", feedback={"result": "challenge", "decision": cents, "reason": "3 decimals"})
    older, newer = owner.remember("The timeout is 30 seconds."), owner.remember("The timeout is 60 seconds.")

    with firefox(tmp_path / "profile") as tab:
        tab.goto(origin)
        tab.click("[name=token]")
        tab.type(issue(owner, "eve", "shop")["token"])
        tab.click_and_reload("form button")
        tab.click(".node", "Invoice in dinar")
        tab.find(".timeline .decision", "Challenged: 3 decimals")

        tab.click(".panel a", "Answer in the inbox")
        tab.click("label", "My answer replaces it")
        tab.click("textarea")
        tab.type("Thousandths")
        tab.click(".asked h2 a")
        tab.click(".panel a", "See its pack")
        tab.find(".packed .item", "under review")
        tab.type("4")
        tab.click(".asked button", "Answer")
        tab.find(".questions", "Nothing needs you")
        assert owner.event(money)["outcome"] == "Thousandths"

        tab.type("6")
        tab.click(".side:nth-child(2) button")
        tab.find("main", "Nothing waits for review")
        assert owner.get(f"/memories/{older}")["superseded_by"] == newer
        tab.click("#toasts button", "Undo")
        tab.click(".side a", "30 seconds")

        tab.click(".panel button", "Supersede")
        tab.type("a", holding=CONTROL)
        tab.type("Five seconds")
        tab.click("[name=reason]")
        tab.type("faster" + ENTER)
        tab.find(".panel .statement", "Five seconds")
        tab.click(".panel button", "Forget")
        tab.click("dialog .danger")
        tab.find(".panel", "No memory is selected")
        tab.click_and_reload("#signout")
        tab.find("main h2", "Sign in")
