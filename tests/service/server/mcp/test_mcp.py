"""The MCP tools, called through the SDK's client over stdio and over HTTP."""

import json
import subprocess
import sys

import anyio
import pytest
from mcp import Client, StdioServerParameters
from mcp.types import ListRootsResult, Root
from support.processes import command_line, repository

from treering.service.base.project_name import current_project
from treering.service.text.tokens import count_tokens

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cli(tmp_path_factory):
    with command_line(tmp_path_factory.mktemp("mcp")) as cli:
        yield cli.with_service()


def over_stdio(cli, project):
    words = ["-P", "-m", "treering", "mcp", "--project", project]
    return StdioServerParameters(command=sys.executable, args=words, env=cli.env, cwd=cli.cwd)


def over_http(cli, project):
    cli.text("projects")
    return f"{cli.address.url}/mcp?project={project}"


def test_a_first_call_puts_only_json_rpc_on_stdout_and_goes_to_the_folder_that_the_client_has_open(cli, tmp_path):
    """As Claude Code does, the client tries the newer protocol first. As Cursor does, it gives a bare path."""
    shop = repository(tmp_path / "the shop #1")
    envelope = {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}
    hello = {
        "protocolVersion": "2025-06-18",
        "capabilities": {"roots": {}},
        "clientInfo": {"name": "t", "version": "1"},
    }
    remember = {"method": "tools/call", "params": {"name": "remember", "arguments": {"text": "用 uv 装依赖"}}}
    cli.text("stop")
    with cli.start("mcp", stdin=subprocess.PIPE) as process:

        def send(*messages):
            process.stdin.write("".join(json.dumps({"jsonrpc": "2.0"} | m) + "\n" for m in messages).encode())
            process.stdin.flush()
            return json.loads(process.stdout.readline())

        assert send({"id": 0, "method": "server/discover", "params": {"_meta": envelope}})["id"] == 0
        assert send({"id": 1, "method": "initialize", "params": hello})["result"]["protocolVersion"] == "2025-06-18"
        asked = send({"method": "notifications/initialized"}, remember | {"id": 2})
        stored = send({"id": asked["id"], "result": {"roots": [{"uri": str(shop)}]}})["result"]["content"][0]["text"]
        asked = send(remember | {"id": 3})
        unsure = send({"id": asked["id"], "error": {"code": -32601, "message": "No"}})["result"]["content"][0]["text"]
        assert process.communicate()[0] == b""
    assert stored.startswith("Stored as m") and "project" not in stored
    assert "用 uv" in cli.inside(shop).text("list", "--memories")
    assert unsure.startswith("Stored as m") and f"used the project {current_project(cli.cwd)}" in unsure


def test_the_tools_are_listed_without_loading_the_sdk_and_a_newer_client_is_asked_for_its_roots(cli, tmp_path):
    shop, log = repository(tmp_path / "shop"), tmp_path / "imports"
    words = ["-c", f'exec "$0" -P -X importtime -m treering mcp 2>"{log}"', sys.executable]

    async def roots(context):
        return ListRootsResult(roots=[Root(uri=shop.as_uri())])

    async def session():
        server = StdioServerParameters(command="sh", args=words, env=cli.env, cwd=cli.cwd)
        async with Client(server, list_roots_callback=roots) as client:
            assert len((await client.list_tools()).tools) == 7 and client.protocol_version >= "2026"
            assert "handshake" in log.read_text() and "pydantic" not in log.read_text()
            await client.call_tool("remember", {"text": "Prices are in cents"})

    anyio.run(session)
    assert "in cents" in cli.inside(shop).text("list", "--memories")


@pytest.mark.parametrize("transport", [over_stdio, over_http])
def test_an_agent_plans_works_and_corrects_through_the_sdk_client(cli, transport):
    async def session():
        async with Client(transport(cli, transport.__name__)) as client:

            async def call(name, failing=False, **arguments):
                result = await client.call_tool(name, arguments)
                assert result.is_error == failing, result.content
                return result.content[0].text

            tools = (await client.list_tools()).tools
            assert {t.name for t in tools} == {"recall", "search", "remember", "supersede", "next", "plan", "report"}
            assert count_tokens(json.dumps([t.model_dump(exclude_none=True, by_alias=True) for t in tools])) < 1550

            events = [{"title": "Pick a queue"}, {"title": "Send mail", "depends_on": ["Pick a queue"]}]
            assert "(blocked) Send mail" in await call("plan", events=events)
            broken = [{"title": "Never stored"}, {"title": "Odd", "depends_on": ["No such event"]}]
            assert "No such event" in await call("plan", failing=True, events=broken)
            assert "Also ready" not in await call("next")

            await call("report", event="Pick a queue", status="doing")
            assert "is held by" in await call("report", True, event="Pick a queue", status="doing", agent_name="other")
            assert "what was chosen" in await call("report", True, event="Pick a queue", status="done")
            await call("report", event="Pick a queue", status="done", text="Redis", rejected=["Kafka: too heavy"])
            pack = await call("recall", task="Send mail", budget=300)
            assert "Pick a queue → Redis" in pack and "Kafka: too heavy" in pack

            old = (await call("remember", text="Mail goes out through Postmark")).split()[2].rstrip(".")
            await call("supersede", id=old, text="Mail goes out through SES", reason="cheaper")
            assert 'through SES (replaces "Mail goes out through Postmark": cheaper)' in await call(
                "search", query="Postmark"
            )
            assert "NO LONGER HOLDS" in await call("search", query=old)
            assert "NO LONGER HOLDS" in await call("search", query=old[:7])
            await call("remember", text="Receipts are rendered twice on purpose", files=["mail/receipts.py"])
            assert "twice on purpose" in await call("recall", file="mail/receipts.py")
            lesson = "Stripe webhooks can arrive twice, so handlers must be idempotent"
            await call("remember", text=lesson, kind="lesson", project="elsewhere")
            assert f"@elsewhere] {lesson}" in await call("recall", task="Implement the Stripe webhook handler")
            assert "Nothing relevant" in await call("recall", task="How do I bake sourdough bread?")

    anyio.run(session)
    assert len(cli.json("list", "--project", transport.__name__)["events"]) == 2
