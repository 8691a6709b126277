"""Decision records, and the folders of the Pi Memory System and Memory-Like-A-Tree."""

import json
from pathlib import Path

import pytest
from support.imports import current, everything, import_path, load, write

from treering.service.features.importers.adr_status import state_of


def record(folder, name, status="Accepted", decision="We store orders in it."):
    title = name.partition("-")[2]
    text = f"# {title}\n\nDate: 2024-03-0{name[3]}\n\n## Status\n\n{status}\n\n## Context\n\nOrders pile up.\n\n"
    return write(folder / f"{name}.md", f"{text}## Decision\n\n{decision}\n")


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("old", "new", "decision"),
    [
        ("Accepted\n\nSuperceded by [2. Postgres](0002-postgres.md)", "Accepted", ""),
        ("Superseded (as never built) by [ADR 2](/adr/2) and [ADR 9](/adr/9)", "Accepted", ""),
        ("Overridden by ADR-0002", "Accepted", ""),
        ("已被 ADR-2 取代", "已接受", ""),
        ("Accepted", "Accepted\n\nSupersedes [1. MySQL](./0001-mysql.md)", ""),
        ("Accepted", "Accepted", "- We supersede [ADR 1](/adr/1) with this one."),
    ],
)
def test_a_supersede_link_is_made_whichever_record_comes_first(api, tmp_path, order, old, new, decision):
    files = record(tmp_path, "0001-mysql", old), record(tmp_path, "0002-postgres", new, f"Postgres.\n\n{decision}")
    for file in files[::order]:
        load(api, file)
    (standing,) = current(api)
    assert (standing["ref"], standing["created_at"][:10]) == ("0002-postgres.md", "2024-03-02")
    assert len(standing["supersedes"]) == 1
    assert load(api, tmp_path)["unchanged"] == 2


@pytest.mark.parametrize(
    ("status", "decision"),
    [
        ("Accepted", "This does not supersede [ADR 1](/adr/1)."),
        ("Accepted. Partially supersedes ADR 1", "Both."),
        ("Proposed\n\nSupersedes ADR 1", "Perhaps."),
    ],
)
def test_a_mention_supersedes_nothing(api, tmp_path, status, decision):
    record(tmp_path, "0001-mysql")
    record(tmp_path, "0002-postgres", status, decision)
    load(api, tmp_path)
    assert len(current(api)) == 2


def test_templates_are_skipped_and_rejected_records_are_not_current(api, tmp_path):
    record(tmp_path, "0001-mongo", "Rejected (no joins)")
    record(tmp_path, "0002-oracle", "Deprecated")
    madr = "---\nstatus: {accepted}\ndate: 2024-5-7\ndeciders: mei\n---\n# Mail\n\n## Context\n\nPigeons are slow.\n\n"
    write(tmp_path / "0003-mail-template.md", f"{madr}## Decision Outcome\n\nChosen option: Jinja.\n")
    write(tmp_path / "adr-template.md", madr)
    write(tmp_path / "README.md", "# Records\n\nCopy the template.\n")
    assert load(api, tmp_path)["skipped"] == 2
    (mail,) = current(api)
    assert api.search("pigeons") == [mail["id"]]
    assert api.recall("Mail")["items"][0]["text"].startswith("0003-mail-template.md § Mail: Chosen option: Jinja.")


def test_a_folder_or_a_title_may_say_that_a_record_has_ended(api, tmp_path):
    record(tmp_path / "adr/superseded", "0001-mongo")
    record(tmp_path / "adr", "0002-[Rejected] Oracle", "")
    record(tmp_path / "adr", "0003-Retries (rejected payments)")
    load(api, tmp_path)
    assert [m["heading"] for m in current(api)] == ["Retries (rejected payments)"]


def test_a_blank_record_is_a_template_whatever_its_name_and_other_formats_are_named(api, tmp_path):
    body = "# Title\n\nDate: {}\n\n## Status\n\nAccepted\n\n## Decision\n\n{}\n"
    write(tmp_path / "EMPTY.md", body.format("YYYY-MM-DD", "Say what."))
    write(tmp_path / "README.md", "We sell tea.\n")
    write(tmp_path / "adr/index-strategy.md", body.format("2024-03-01", "Use GIN."))
    write(tmp_path / "adr/0002-queue.rst", "Queue\n=====\n")
    assert [Path(skip["file"]).name for skip in import_path(api, tmp_path)["skips"]] == ["EMPTY.md", "0002-queue.rst"]
    assert {m["ref"] for m in current(api)} == {"README.md", "adr/index-strategy.md"}


def test_editing_either_record_keeps_the_chain(api, tmp_path):
    for old, new in ("One.", "Two."), ("One, edited.", "Two."), ("One, edited.", "Two, edited."), ("One!", "Two!"):
        record(tmp_path, "0001-mysql", "Accepted", old)
        record(tmp_path, "0002-postgres", "Accepted\n\nSupersedes ADR 1", new)
        load(api, tmp_path)
        assert [m["text"].partition("\n")[0] for m in current(api)] == [new]
    assert len(api.get(f"/history/{current(api)[0]['id']}")["versions"]) == 6


def test_a_cycle_is_reported(api, tmp_path):
    record(tmp_path, "0001-mysql", "Accepted\n\nSupersedes ADR 2")
    record(tmp_path, "0002-postgres", "Accepted\n\nSupersedes ADR 1")
    assert "cycle" in load(api, tmp_path)["problems"][0]["message"]
    assert len(current(api)) == 1


def test_a_pi_folder(api, tmp_path):
    write(tmp_path / "_index.md", "# Index\n\n- [[facts.md#机房]]\n")
    write(tmp_path / "facts.md", "---\ntype: facts\n---\n# Facts\n\n## 机房\n- **置信度**: `[intuition]`\n\n在杭州。\n")
    write(
        tmp_path / "decisions/queue.md",
        "## 用 Redis\n↗ **Superseded by** [[decisions/queue.md#改用 Kafka]] (2026-03-02) — 消息会丢\n"
        "- Date: 2026-02-11\n\n简单。\n\n## 用文件\nsuperseded: true\n\n最早的做法。\n\n"
        "## 改用 Kafka\n- **置信度**: `[confirmed]`\n- tags: [queue, 消息]\n- Date: 2026-03-02\n\n要持久化。\n\n"
        "### Rejected Alternatives\n- NATS\n\nRelated: [[facts.md#机房]]\n",
    )
    assert load(api, tmp_path)["format"] == "pi"
    kafka, site = current(api)
    assert (kafka["kind"], kafka["certainty"], kafka["tags"]) == ("decision", "confirmed", ["queue", "消息"])
    assert (kafka["ref"], kafka["created_at"][:10]) == ("decisions/queue.md#改用 Kafka", "2026-03-02")
    assert (kafka["supersedes"][0]["reason"], kafka["links"]) == ("消息会丢", [site["id"]])
    assert "NATS" in kafka["text"]
    assert (site["kind"], site["certainty"], len(everything(api))) == ("fact", "intuition", 4)


def test_a_memory_tree_folder(api, tmp_path):
    write(tmp_path / "ops/MEMORY.md", "## [P0] Owner\n<!-- TTL: never -->\nMei.\n\n## [P2] Port\n\nIt is 8080.\n")
    write(tmp_path / "web/MEMORY.md", "## [P1] Port <!-- TTL: 90d -->\nIt is 443.\n")
    known = {"ops:Port": {"ttl": "30d", "confidence": 0.55}, "web:Port": {"confidence": 0.9}, "bad": 1}
    write(tmp_path / "confidence-db.json", json.dumps({"version": 1, "memories": known}))
    load(api, tmp_path)
    assert [(m["heading"], m["priority"], m["tags"], m["confidence"]) for m in current(api)] == [
        ("Owner", "P0", ["ttl:never"], 0.7),
        ("Port", "P2", ["ttl:30d"], 0.55),
        ("Port", "P1", ["ttl:90d"], 0.9),
    ]
    write(tmp_path / "confidence-db.json", "[")
    assert load(api, tmp_path)["problems"][0]["file"] == "confidence-db.json"


@pytest.mark.parametrize(
    "head",
    [
        "|        |          |\n|---|---|\n| Date   | 11-April-2023 |\n| Status     | {} |\n| Superseded by: | N/A |",
        "| Status | Date | Owner |\n|---|---|---|\n| {} | 2023-04-11 | Mei |",
        "**Status:** {}  \n**Decision date:** April 11, 2023",
        "## Date\n\n2023/4/11\n\n## Status\n\n{}",
        "## Status\n\n{} on 2023-04-11",
        "📅 Date: 11th April 2023 · **Status**: {}",
        "## Status: {}\n\n## Date (日期)\n\n2023-04-11",
        "```\nDate: 2023-04-11\nState: {}\n```",
        "<table><tr><th>Status</th><td><b>{}</b></td></tr>\n<tr><th>Date</th><td>2023-04-11</td></tr></table>",
        "Status\n: {}\n\nDate\n: 2023-04-11",
    ],
)
def test_the_date_and_the_status_are_found_wherever_they_stand(api, tmp_path, head):
    for name, status in ("SHOP-ADR-0001-queue", "Rejected"), ("SHOP-ADR-Mail-0002", "Accepted"):
        write(tmp_path / f"{name}.md", f"# {name}\n\n{head.format(status)}\n\n## What\n\nUse it.\n")
    load(api, tmp_path)
    assert [(m["kind"], m["created_at"][:10], m["current"]) for m in everything(api)] == [
        ("decision", "2023-04-11", False),
        ("decision", "2023-04-11", True),
    ]


STATES = "| Date | Status |\n|---|---|\n| 2023-04-11 | Proposed |\n| 2023-05-02 | **Rejected** |"


@pytest.mark.parametrize(
    ("head", "tail", "is_current"),
    [
        ("", "---\n\n**Status:** Rejected  \n**Date:** 2023-04-11", False),
        (STATES, "", False),
        ("", f"## Revision history\n\n{STATES}", False),
        ("Date: 2023-04-11", f"## Vendors\n\n{STATES}\n\n## Notes\n\nNone.", True),
        ("Date: 2023-04-11", "## Option B: Redis\n\nStatus: Rejected", True),
        ("Date: 2023-04-11\n\nStatus: Accepted", "Status: Rejected", True),
    ],
)
def test_a_footer_or_a_table_of_dates_gives_the_status_and_an_option_does_not(api, tmp_path, head, tail, is_current):
    load(api, write(tmp_path / "adr/0001-queue.md", f"# Queue\n\n{head}\n\n## Decision\n\nUse it.\n\n{tail}\n"))
    assert [(m["created_at"][:10], m["current"]) for m in everything(api)] == [("2023-04-11", is_current)]


@pytest.mark.parametrize(
    ("state", "statuses"),
    {
        "superseded": ["~~Accepted~~ Superseded", "Accepted (superseded by 2)", "Accepted, later replaced by ADR 7"],
        "rejected": [":x: Rejected", "2024-03-04: Rejected for its cost", "<b>Not accepted</b>", "不采纳"],
        "deprecated": ["| When | State |\n|-|-|\n| 2023 | Accepted |\n| 2024 | Deprecated |", "已棄用"],
        "accepted": [
            "Proposed → Accepted",
            "- [ ] Proposed\n- [x] Accepted\n- [ ] Rejected",
            "<!-- Accepted, Deprecated -->\nAccepted",
            "Accepted\n\nRejected options are below.\n\nSuperseded by: N/A",
            "Accepted. Supersedes ADR 1 (deprecated)",
            "Accepted; superseded in part by ADR 4",
            "已接受，取代 ADR-1",
        ],
        "proposed": ["Draft\n\nApproved by: TBD"],
        "": ["Parked"],
    }.items(),
)
def test_a_status_is_read_with_its_history(state, statuses):
    assert {status: state_of(status) for status in statuses} == dict.fromkeys(statuses, state)


def test_a_log_gives_a_record_for_each_decision(api, tmp_path):
    log = (
        "# Decisions\n\nStatus: kept by Mei\n\n"
        "## ADR-1: Mongo\n\n- Date: 2024-01-02\n- Status: Superseded by ADR-2\n\n### Decision\n\nUse Mongo.\n\n"
        "## ADR-2: Postgres (2024-02-03)\n\n### Status\n\nAccepted\n\n### Decision\n\nUse Postgres.\n\n"
        "## ADR-3: Redis\n\nStatus: Parked\n\nUse Redis.\n"
    )
    (warning,) = load(api, write(tmp_path / "DECISIONS.md", log))["warnings"]
    assert "'Parked' is not known" in warning
    _, postgres, redis = sorted(current(api), key=lambda memory: memory["heading"] != "Decisions")
    assert (postgres["created_at"][:10], postgres["certainty"]) == ("2024-02-03", "confirmed")
    assert postgres["supersedes"][0]["text"].startswith("Use Mongo.")
    assert redis["ref"] == "DECISIONS.md#ADR-3: Redis" and redis["text"].startswith("Use Redis.")


def test_records_in_folders_of_their_own_with_toml_front_matter(api, tmp_path):
    for name, status in ("0001-mongo", "accepted"), ("0002-postgres", "accepted, supersedes ADR 1"):
        write(tmp_path / f"adr/{name}/index.md", f'+++\ndate = 2024-03-05\nstatus = "{status}"\n+++\nUse {name}.\n')
    load(api, tmp_path)
    assert [(m["heading"], m["created_at"][:10]) for m in current(api)] == [("0002-postgres", "2024-03-05")]


def test_an_entry_is_dated_by_its_heading_or_its_own_fields(api, tmp_path):
    write(tmp_path / "a/MEMORY.md", "## P2 Bisect\n<!-- TTL: 30d | added: 2024-02-01 10:30 | type: tip -->\n\nDo.\n")
    write(tmp_path / "b/MEMORY.md", "## Mail set up (2024-02-02)\n\n- It uses SES\n")
    write(tmp_path / "decisions/web.md", "## P1 pages\n- **时间/Date**: 2024-02-03\n\nStatic.\n")
    write(tmp_path / "log.md", "## 2024-02-04: Outage\n\nDisk.\n\n## Launch (2999-01-01)\n\nLater.\n")
    load(api, tmp_path)
    dated = {m["heading"]: m["created_at"][:10] for m in current(api) if m["created_at"].startswith(("2024", "2999"))}
    assert dated == {
        "Bisect": "2024-02-01",
        "Mail set up (2024-02-02)": "2024-02-02",
        "P1 pages": "2024-02-03",
        "log > 2024-02-04: Outage": "2024-02-04",
    }


def test_a_table_names_a_successor_and_a_doubtful_date_is_reported(api, tmp_path):
    table = "| | |\n|---|---|\n| Status | Accepted |\n| Date | 01/02/2024 |\n| Supersedes     | {} |\n\nUse it.\n"
    write(tmp_path / "SHOP-ADR-0001-queue.md", table.format("N/A"))
    write(tmp_path / "SHOP-ADR-0002-stream.md", table.format("SHOP-ADR-0001"))
    assert "01/02/2024" in load(api, tmp_path)["warnings"][0]
    assert [(m["ref"], len(m["supersedes"])) for m in current(api)] == [("SHOP-ADR-0002-stream.md", 1)]


def test_a_note_is_found_by_its_name_and_keeps_its_date(api, tmp_path):
    write(tmp_path / "Kestrel.md", "---\ncreated: 2023-05-06\n---\n## Hosting\n\nIt runs in Dublin.\n")
    write(tmp_path / "2023-05-07.md", "Moved the backups.\n\n## Views\n\n![[Daily.base]]\n")
    load(api, tmp_path)
    assert [(m["heading"], m["created_at"][:10]) for m in current(api)] == [
        ("Kestrel > Hosting", "2023-05-06"),
        ("2023-05-07", "2023-05-07"),
    ]
    assert api.recall("What is Kestrel?")["items"][0]["text"] == "Kestrel.md § Hosting: It runs in Dublin."
