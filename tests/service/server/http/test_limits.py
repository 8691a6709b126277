"""Input at a limit is taken, and input past it is refused and changes nothing."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT

from treering.errors import LimitExceeded, TooManyRequests
from treering.service.base import limits
from treering.service.schemas.sessions import MOST_MESSAGES
from treering.service.server.http import json_limits
from treering.service.server.http.rate_limiter import RateLimiter

LONG = "x" * (limits.TEXT_CHARS + 1)
MANY = ["x"] * (limits.LIST_ITEMS + 1)
TURNS = [{"role": "user", "content": "hi"}] * (MOST_MESSAGES + 1)


def nested(depth, value=0):
    for _ in range(depth):
        value = [value]
    return value


PAST = {
    "text": ("/memories", {"text": LONG}),
    "name": ("/memories", {"text": "x", "ref": LONG[: limits.NAME_CHARS + 1]}),
    "list": ("/memories", {"text": "x", "tags": MANY}),
    "fields": ("/memories", {f"field{number}": 0 for number in range(limits.OBJECT_FIELDS)}),
    "memories": ("/memories/batch", {"memories": [{"text": "x"}] * (limits.BATCH_MEMORIES + 1)}),
    "title": ("/events", {"title": LONG[: limits.TITLE_CHARS + 1]}),
    "events": ("/events/batch", {"events": [{"title": "x"}] * len(MANY)}),
    "parts": ("/events/any/split", {"into": MANY}),
    "question": ("/recall", {"task": LONG}),
    "stages": ("/recall", {"task": "x", "without": ["graph"] * len(MANY)}),
    "rules": ("/lint/fix", {"only": ["orphan"] * len(MANY)}),
    "transcript": ("/sessions/s/messages", {"messages": TURNS}),
    "history": ("/context", {"messages": TURNS}),
    "outline's steps": ("/plan", {"text": "".join(f"- step {number}\n" for number in range(len(MANY)))}),
    "outline's levels": ("/plan", {"text": "".join(f"{'  ' * level}- step {level}\n" for level in range(60))}),
    "outline's text": ("/plan", {"text": LONG * 10}),
    "files": ("/import", {"files": [{"name": "a.md", "text": ""}] * (10 * limits.LIST_ITEMS + 1)}),
    "synced files": ("/sync", {"files": dict.fromkeys(map(str, range(200_001)), "")}),
}


@pytest.mark.parametrize(("path", "body"), PAST.values(), ids=PAST)
def test_a_field_past_its_limit_gets_413(api, path, body):
    refusal = api.refused(413, "POST", path, body | {"project": api.project})
    assert refusal["cause"] and refusal["fix"] and len(refusal["detail"]) < 400


def test_a_body_is_refused_by_its_stated_size(api):
    response = api.http.post("/memories", content=b"{}", headers={"Content-Length": str(limits.BODY_BYTES + 1)})
    assert response.status_code == 413


def test_every_route_with_a_json_body_refuses_deep_nesting(api):
    paths = api.get("/openapi.json")["paths"]
    bodies = {(method, path): paths[path][method].get("requestBody") for path in paths for method in paths[path]}
    taking = [route for route, body in bodies.items() if body and "application/json" in body["content"]]
    assert len(taking) > 20
    for method, path in [*taking, ("post", "/mcp")]:
        assert "nested" in api.refused(413, method, path, nested(limits.JSON_DEPTH + 1))["cause"]


def test_nesting_at_the_limit_and_brackets_in_text_are_taken(api):
    message = {"role": "user", "content": 'a \\" ' + "[{" * 500, "details": nested(limits.JSON_DEPTH - 3)}
    assert api.post("/sessions/deep/messages", project=api.project, messages=[message])["turns"] == 1


def test_a_body_of_too_many_values_is_refused(api):
    response = api.http.post("/feedback-check", content=b'{"feedback": [' + b"0," * limits.JSON_VALUES + b"0]}")
    assert (response.status_code, "values" in response.json()["cause"]) == (413, True)


def depth_of(value):
    inner = value.values() if isinstance(value, dict) else value
    return 1 + max(map(depth_of, inner), default=0) if isinstance(value, dict | list) else 0


TRICKY = st.text('[]{}"\\,孛≛\n', max_size=6)
VALUES = st.recursive(TRICKY, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TRICKY, inner, max_size=3))


@given(VALUES, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.integers(1, 9))
def test_depth_is_measured_as_the_parser_would(value, encoding, piece):
    def body(depth):
        return json.dumps(nested(depth - depth_of(value), value), ensure_ascii=False).encode(encoding)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_limits, "_CHUNK_BYTES", piece)
        json_limits.check(body(limits.JSON_DEPTH))
        with pytest.raises(LimitExceeded):
            json_limits.check(body(limits.JSON_DEPTH + 1))


def test_parts_nest_only_so_deep_however_they_are_made(api, monkeypatch):
    monkeypatch.setattr(limits, "EVENT_DEPTH", 4)
    deepest = None
    for level in range(4):
        deepest = api.add(f"Level {level}", parent=deepest, force=True)
    loose = api.add("Order the sandwiches")
    api.refused(413, "POST", "/events", {"project": api.project, "title": "Paint the shed", "parent": deepest})
    api.refused(413, "POST", f"/events/{deepest}/split", {"into": ["Left", "Right"]})
    api.refused(413, "PATCH", f"/events/{loose}", {"parent": deepest})
    api.refused(413, "POST", "/plan", {"project": api.project, "parent": deepest, "text": "- Paint the shed"})


def taken(rates, caller, tries):
    for number in range(tries):
        try:
            rates.take(caller)
        except TooManyRequests:
            return number
    return tries


def test_each_token_has_a_burst_and_then_its_rate():
    now = [0.0]
    rates = RateLimiter(10, lambda: now[0])
    assert taken(rates, "ada", 1000) == taken(rates, "bo", 1000) == 10 * limits.BURST_SECONDS
    now[0] += 0.5
    assert taken(rates, "ada", 1000) == 5
    now[0] += 3600
    assert taken(rates, "ada", 1000) == 10 * limits.BURST_SECONDS


def test_the_owner_has_a_rate_of_its_own_and_zero_lifts_all():
    assert taken(RateLimiter(1, lambda: 0), "owner", 10**6) == limits.OWNER_RATE * limits.BURST_SECONDS
    assert taken(RateLimiter(0, lambda: 0), "ada", 10_000) == 10_000


def test_the_manual_states_the_limits():
    table = (ROOT / "docs/reference/limits.md").read_text(encoding="utf-8").partition("## Limits")[2]
    for name, value in vars(limits).items():
        if name.isupper() and name not in ("DEFAULT_BUDGET", "DRAIN_SECONDS"):
            assert f"{value:,}" in table or f"{value >> 20} MiB" in table, name
