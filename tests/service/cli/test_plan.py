"""The commands and client calls that outline a plan and draw it."""

import json
import shlex
import shutil
import subprocess
import sys

import pytest
from support.outline import OUTLINE
from support.processes import command_line

from treering.service.cli.commands.plan import _unfenced
from treering.service.client.api import Client

HOSTILE = 'Say "hi"]; x --> y <b>&amp; %%{init}%% `a` \\N 中文 \\'


@pytest.fixture(scope="module")
def cli(tmp_path_factory):
    with command_line(tmp_path_factory.mktemp("plan")) as cli:
        yield cli.with_service()


@pytest.mark.slow
def test_plan_asks_first_and_reads_any_encoding(cli):
    for encoding in "utf-16", "gbk", "utf-8-sig":
        (cli.cwd / f"{encoding}.md").write_bytes(OUTLINE.replace("\n", "\r\n").encode(encoding))
    unasked = cli.run("plan", "utf-16.md", "--project", "files")
    assert unasked.code == 2 and "Draw the form" in unasked.out and "--yes" in unasked.err
    created = [cli.json("plan", name, "-y", "--project", "files")["created"] for name in ("gbk.md", "utf-8-sig.md")]
    assert created == [9, 0]
    assert cli.run("lint", "--project", "files").code == 1
    assert cli.run("lint", "--only", "duplicate,orphan", "--project", "files").code == 0
    drawn = cli.text("graph", "Charge cards", "--depth", "1", "--project", "files")
    assert "Send receipts" in drawn and "Build the login page" in drawn and "Choose a token" not in drawn
    assert cli.json("graph", "--status", "done", "--project", "files")["events"] == 1


@pytest.mark.slow
def test_an_executor_outlines_a_goal(cli):
    script = "import sys; assert 'a blog' in sys.stdin.read(); print('Here:\\n```md\\n1. Write\\n2. Publish\\n```')"
    report = cli.json(
        "plan", "a blog", "--executor", shlex.join([sys.executable, "-c", script]), "-y", "--project", "g"
    )
    assert [(step["title"], step["after"]) for step in report["steps"]] == [("Write", []), ("Publish", ["Write"])]


@pytest.mark.parametrize(
    ("answer", "outline"),
    [
        ("Here:\r\n```markdown\r\n- One\r\n```\r\nBye", "- One\r\n"),
        ("~~~\n- One\n~~~", "- One\n"),
        ("```md\n- One\n```\nls\n```\n- Two\n```", "- One\n```\nls\n```\n- Two\n"),
        ("- One\n```\nls\n```\n", "- One\n```\nls\n```\n"),
    ],
)
def test_only_a_fence_around_the_whole_outline_is_taken_off(answer, outline):
    assert _unfenced(answer) == outline


@pytest.mark.slow
def test_a_title_is_no_mermaid_markup(cli):
    cli.text("add", HOSTILE, "--project", "mermaid")
    label = cli.text("graph", "--project", "mermaid").splitlines()[1].split('"', 1)[1].partition("<br>")[0]
    assert "中文" in label and set(label).isdisjoint('"<>[]`%&\\')


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_graphviz_shows_a_title_as_it_is(cli):
    cli.text("add", HOSTILE, "--project", "dot")
    source = cli.text("graph", "--dot", "--project", "dot").encode()
    (node,) = json.loads(subprocess.run(["dot", "-Tjson"], input=source, capture_output=True, check=True).stdout)[
        "objects"
    ]
    assert next(step["text"] for step in node["_ldraw_"] if step["op"] == "T") == HOSTILE


@pytest.mark.slow
def test_the_client_plans_runs_and_watches(cli, tmp_path):
    (tmp_path / "MEMORY.md").write_text("# Ports\n\nThe shop listens on port 8080.\n")
    with Client(home=cli.home, project="typed") as client:
        assert client.plan("- Pick a port").created == 1 and client.add_event("pick a port").duplicate
        assert (
            client.lint(only=["no-acceptance", "orphan"]).counts == client.lint(fix=True).counts == {"no-acceptance": 1}
        )
        lease = client.lease("Pick a port", "me").lease
        client.renew("Pick a port", lease, activity="thinking")
        assert client.runs().running[0].activity == "thinking" and client.release("Pick a port", lease).ready
        assert client.feedback_schema() and client.check_feedback({"result": "done", "outcome": "done"})
        assert client.feedback("Pick a port", {"result": "question", "question": "Which?"}).accepted
        assert client.inbox()[0].question == "Which?" and client.answer("Pick a port", "8080").ready
        assert client.watch(tmp_path).created and client.watches() == [client.unwatch(tmp_path)]
        assert client.notes().startswith(str(cli.home))
