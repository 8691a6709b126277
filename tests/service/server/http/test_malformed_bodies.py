"""Every field of every route's body, given a value of a wrong kind. `FUZZ_SCALE=40` tries every combination."""

import json
from random import Random

import pytest
from support.fuzz import SCALE

WRONG = [
    *(None, True, -1, 10**30, 1e308, float("nan"), "", " ", "\0", "\ud800", "9999-12-31T23:59:59-23:59", "[[!*"),
    *([], [None], [[None, None]], ["a,b,c"], [{}], ["\ud800"], {}, {"a": None}, {"\ud800": [None]}),
]
TEXTS = {"date-time": "2026-03-02T10:00:00Z", "date": "2026-03-02"}


def resolved(schema, components):
    while "$ref" in schema or "anyOf" in schema:
        schema = components[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema["anyOf"][0]
    return schema


def example(schema, components):
    schema = resolved(schema, components)
    if "enum" in schema or "const" in schema:
        return schema.get("enum", [schema.get("const")])[0]
    if schema.get("type") == "object":
        fields = schema.get("properties", {})
        wanted = [name for name in fields if name in ("project", "task", *schema.get("required", ()))]
        return {name: example(fields[name], components) for name in wanted} if fields else {"role": "user"}
    if schema.get("type") == "array":
        return [example(schema.get("items", {}), components)]
    return {"integer": 500, "number": 1, "boolean": False}.get(
        schema.get("type"), TEXTS.get(schema.get("format"), "shop")
    )


def spoilt(schema, components, depth=4):
    """Yields a valid value with one of its parts replaced."""
    yield from WRONG
    schema = resolved(schema, components)
    if depth and schema.get("type") == "array":
        yield from ([value] for value in spoilt(schema.get("items", {}), components, depth - 1))
    fields = schema.get("properties") or ({"content": {}} if schema.get("type") == "object" else {})
    for name, field in fields.items() if depth else ():
        yield from (example(schema, components) | {name: value} for value in spoilt(field, components, depth - 1))


def test_no_malformed_body_is_a_server_error(fresh):
    description, random, crashes = fresh.get("/openapi.json"), Random(0), {}
    components = description["components"]["schemas"]
    event, memory = fresh.add("Write the API"), fresh.remember("Invoices are kept in Postgres.")
    for path, operations in description["paths"].items():
        url = path.replace("{id}", event if path.startswith("/events") else memory)
        for method, operation in operations.items():
            content = operation.get("requestBody", {}).get("content", {}).get("application/json")
            for body in spoilt(content["schema"], components) if content else ():
                if random.random() < SCALE / 40:
                    text = json.dumps(body)
                    try:
                        reply = fresh.http.request(
                            method, url, content=text, headers={"content-type": "application/json"}
                        )
                        assert reply.status_code < 500, reply.text
                    except Exception as error:
                        crashes.setdefault(f"{method} {path}: {error!r}"[:200], text)
    assert not crashes, "\n".join(f"{crash} <- {body}" for crash, body in crashes.items())


@pytest.mark.parametrize("without", [[[None, None]], [None, "graph,nothing", None], ["x,y,z"], [7]])
def test_a_list_of_the_wrong_things_is_refused_by_name(api, without):
    assert "`without" in api.refused(422, "POST", "/recall", {"task": "x", "without": without})["detail"]
