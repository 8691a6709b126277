import pytest

from treering.service.base import limits

pytestmark = pytest.mark.both_backends


def test_a_memory_comes_back_as_written(api):
    event = api.add("Ship")
    fields = {"kind": "lesson", "certainty": "intuition", "priority": "P2", "tags": ["ci"], "author": "bot", "ref": "k"}
    text = 'O\'Brien said "ship" \\ {x} $y ; DROP TABLE\n第二行 🙂'
    memory = api.remember(text, **fields, about=event, files=["ci.yml"], created_at="2026-03-02T10:00:00+08:00")
    view = api.get(f"/memories/{memory}")
    assert view | fields == view
    assert (view["text"], view["about"], view["created_at"]) == (text, [event], "2026-03-02T10:00:00+08:00")
    assert (view["confidence"], view["stage"], view["superseded_by"]) == (0.7, "sprout", None)


def test_a_batch_is_all_or_nothing(api):
    batch = [{"text": "fine"}, {"text": "also fine", "about": "no such event"}]
    problem = api.refused(404, "POST", "/memories/batch", {"project": api.project, "memories": batch})
    assert "memories[1]" in problem["detail"]
    assert api.search("fine") == []
    assert api.project not in [project["name"] for project in api.get("/projects")["projects"]]


def test_lists_page_through_everything(api):
    ids = api.remember_all(f"n{number}" for number in range(500))
    seen, params = [], {}
    while True:
        page = api.get("/memories", project=api.project, limit=200, **params)
        seen += [memory["id"] for memory in page["memories"]]
        if not page["next_cursor"]:
            break
        params = {"cursor": page["next_cursor"]}
    assert (seen, page["total"]) == (ids, 500)


def test_supersede_edges_never_fork_or_loop(api):
    one, two, three = api.remember_all(["Tabs", "Two spaces", "Four spaces"])
    assert api.post(f"/memories/{one}/supersede", by=two, reason="diffs")["id"] == two
    assert two in api.refused(409, "POST", f"/memories/{one}/supersede", {"by": three, "reason": "x"})["detail"]
    assert api.refused(409, "POST", f"/memories/{two}/supersede", {"by": one, "reason": "x"})["path"] == [two, one, two]
    api.refused(409, "POST", f"/memories/{three}/supersede", {"by": three, "reason": "x"})
    api.refused(422, "POST", f"/memories/{three}/supersede", {"reason": "neither text nor by"})


def test_forgetting_a_correction_revives_nothing_until_it_is_restored(api):
    old = api.remember("The port is 8080")
    new = api.supersede(old, "The port is 9090", "a clash")
    api.refused(409, "POST", f"/memories/{old}/restore")
    api.ok("DELETE", f"/memories/{new}")
    assert api.search("port") == []
    assert api.post(f"/memories/{old}/restore")["current"]
    assert api.search("port") == [old]


def test_finding_using_and_confirming_raise_confidence_and_peeking_does_not(api):
    memory = api.remember("Releases are cut on Tuesdays")

    def confidence():
        return api.get(f"/memories/{memory}")["confidence"]

    api.search("releases", peek=True)
    api.recall("releases", peek=True)
    assert confidence() == 0.7
    api.search("releases")
    assert confidence() == 0.73
    api.recall("releases")
    assert confidence() == 0.73
    assert api.post(f"/memories/{memory}/use")["confidence"] == 0.81
    confirmed = api.post(f"/memories/{memory}/confirm")
    assert (confirmed["confidence"], confirmed["certainty"], confirmed["stage"]) == (0.95, "confirmed", "green")


@pytest.mark.parametrize(
    ("status", "change", "named"),
    [
        (422, {"text": "  "}, "`text`"),
        (422, {"text": 7}, "`text`"),
        (422, {"kind": "rumour"}, "'decision'"),
        (422, {"txet": "typo"}, "`txet`"),
        (422, {"created_at": "01/02/2026"}, "more than one day"),
        (422, {"created_at": "soon"}, "not a date"),
        (422, {"created_at": "0001-01-01T00:00:00+14:00"}, "out of range"),
        (422, {"tags": [["nested"]]}, "`tags[0]`"),
        (413, {"text": "x" * (limits.TEXT_CHARS + 1)}, str(limits.TEXT_CHARS)),
        (413, {"tags": ["t"] * (limits.LIST_ITEMS + 1)}, str(limits.LIST_ITEMS)),
    ],
)
def test_bad_fields_are_refused_by_name(api, status, change, named):
    assert named in api.refused(status, "POST", "/memories", {"text": "ok", "project": api.project} | change)["detail"]


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"[]",
        b"null",
        b"\xff\xfe\xfd",
        b"[" * 20,
        b'{"text": "\\ud800", "project": "p"}',
        b'{"\\ud800": 1}',
    ],
    ids=range(8),
)
def test_unreadable_bodies_get_422(api, body):
    response = api.http.post("/memories", content=body)
    assert (response.status_code, response.headers["content-type"]) == (422, "application/problem+json")


@pytest.mark.parametrize(
    "path",
    [
        "/recall",
        "/recall?task=",
        "/recall?task=x&budget=0",
        "/recall?task=x&scope=no",
        "/events?cursor=x",
        "/search?q=%00",
    ],
)
def test_bad_queries_get_422(api, path):
    assert api.http.get(path).status_code == 422


def test_other_sites_are_kept_out(api):
    def status(**headers):
        return api.http.get("/health", headers=headers).status_code

    assert [status(Origin=o) for o in ("http://example.com", "null", "http://localhost:81", "http://127.0.0.1")] == [
        403
    ] * 3 + [200]
    assert [status(Host=host) for host in ("example.com", "127.0.0.1.example.com", "localhost:7")] == [400, 400, 200]


def test_every_route_has_a_typed_reply(api):
    for path, methods in api.get("/openapi.json")["paths"].items():
        for operation in methods.values() if path not in ("/metrics", "/export/file") else ():
            success = next(reply for status, reply in operation["responses"].items() if status.startswith("2"))
            assert "$ref" in success["content"]["application/json"]["schema"], path


def test_a_time_keeps_the_zone_that_it_names(api):
    memory = api.get(f"/memories/{api.remember('The freeze began', created_at='2024-05-06 10:00 PDT')}")
    assert memory["created_at"] in ("2024-05-06T10:00:00-07:00", "2024-05-06T17:00:00Z")
