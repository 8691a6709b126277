"""After any change to a source, importing it again gives what a fresh import gives, and keeps what the user did."""

import copy
import json
import random

import pytest
from support.api import Api
from support.history import History
from support.imports import current, everything, import_path, write
from support.processes import repository
from support.transcripts import agent, user

WORDS = [
    "queue",
    "cache",
    "ledger",
    "invoice",
    "gateway",
    "tenant",
    "webhook",
    "replica",
    "cursor",
    "bucket",
    "shard",
    "cron",
]
ROUNDS = 4


def other(api, name):
    return Api(api.app, api.http, f"{api.project[-150:]} {name}")


def sentence(chance):
    return " ".join(chance.sample(WORDS, 5))


def rules(name, items):
    front = f"---\nglobs: {items[0]['words'].split()[0]}/**\n---\n" if name.endswith(".mdc") and items else ""
    return front + "".join(f"## {item['title']}\n- {'NEVER ' * item['flag']}{item['words']}\n" for item in items)


def notes(name, items):
    front = f"---\ndate: 2024-05-0{len(items)}\ntags: [t{len(items)}]\n---\n" if items else ""
    return front + "".join(f"## {item['title']}\n\n{item['words']}\n\n" for item in items)


def record(name, items):
    statuses = {"a": "Accepted", "b": "Rejected", "c": "Accepted. Supersedes ADR 1", "d": "Superseded by ADR-3"}
    return "".join(
        f"# Record\n\nDate: 2024-05-0{1 + item['flag']}\n\n## Status\n\n{statuses[item['title']]}\n\n"
        f"## Decision\n\n{item['words']}\n"
        for item in items[:1]
    )


def pi(name, items):
    def entry(item):
        replaced = "↗ **Superseded by** [[facts.md#a]]\n" * (item["flag"] and item["title"] != "a")
        certainty = "confirmed" if item["flag"] else "intuition"
        return f"## {item['title']}\n{replaced}- **置信度**: `[{certainty}]`\n\n{item['words']}\n\n"

    return "".join(map(entry, {item["title"]: item for item in items}.values()))


def tree(name, items):
    return "".join(f"## [P{0 if item['flag'] else 2}] {item['title']}\n{item['words']}\n\n" for item in items)


FORMATS = {
    rules: ["CLAUDE.md", "AGENTS.md", "web/CLAUDE.md", ".cursor/rules/api.mdc", "rules.md"],
    notes: ["Kestrel.md", "Osprey.md", "birds/Heron.md", "README.md"],
    record: ["adr/0001-one.md", "adr/0002-two.md", "adr/0003-three.md", "adr/SHOP-ADR-0004-four.md"],
    pi: ["facts.md", "preferences.md", "decisions/queue.md"],
    tree: ["ops/MEMORY.md", "web/MEMORY.md", "MEMORY.md"],
}


def change(chance, files, names, snapshots):
    """Renames, deletes, adds to or edits a file, copies an entry to another, or goes back to an earlier state."""
    name, target = chance.choice([*files] or names), chance.choice(names)
    items = files.setdefault(name, [])
    match chance.choice(["rename", "delete", "add", "add", "edit", "edit", "flip", "retitle", "drop", "copy", "back"]):
        case "rename":
            files[target] = files.pop(name)
        case "delete":
            del files[name]
        case "back":
            return copy.deepcopy(chance.choice(snapshots))
        case "edit" if items:
            chance.choice(items)["words"] += f" {chance.choice(WORDS)}"
        case "flip" if items:
            chance.choice(items)["flag"] ^= True
        case "retitle" if items:
            chance.choice(items)["title"] = chance.choice("abcd")
        case "drop" if items:
            items.remove(chance.choice(items))
        case "copy" if items:
            files.setdefault(target, []).append(dict(chance.choice(items)))
        case _:
            files.setdefault(target, []).append(item(chance))
    return files


def item(chance):
    return {"title": chance.choice("abcd"), "words": sentence(chance), "flag": chance.random() < 0.4}


def save(folder, names, files, render):
    write(folder / "About.md", "A shop.\n")
    for name in names:
        if name in files:
            write(folder / name, render(name, files[name]))
        else:
            (folder / name).unlink(missing_ok=True)


def knowledge(api):
    fields = "text", "heading", "ref", "kind", "certainty", "priority", "tags", "paths"
    dated = (m | {"day": m["created_at"][:10] * m["created_at"].startswith("2024")} for m in current(api))
    return sorted([memory[name] for name in (*fields, "day")] for memory in dated)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("render", FORMATS)
def test_markdown_is_mirrored(api, tmp_path, render, seed):
    chance, names = random.Random(seed), FORMATS[render]
    folder = repository(tmp_path / "shop") if seed % 2 else tmp_path / "shop"
    files = {name: [item(chance), item(chance)] for name in names[:3]}
    snapshots, stored = [], set()
    for step in range(ROUNDS):
        snapshots.append(copy.deepcopy(files))
        save(folder, names, files, render)
        import_path(api, folder)
        import_path(fresh := other(api, step), folder)
        assert knowledge(api) == knowledge(fresh)
        assert stored <= (stored := {(memory["id"], memory["text"]) for memory in everything(api)})
        for _ in range(3):
            files = change(chance, files, names, snapshots)
    save(folder, names, snapshots[-1], render)
    report = import_path(api, folder)
    assert (report["created"], report["updated"], report["edges"]) == (0, 0, 0)


@pytest.mark.parametrize("render", FORMATS)
def test_what_the_user_did_outlasts_changes_to_markdown(api, tmp_path, render):
    chance, names, folder = random.Random(0), FORMATS[render], tmp_path / "shop"
    marked = [{"title": "a", "words": f"{mark} {sentence(chance)}", "flag": False} for mark in ("set", "gone", "wrong")]
    files = {name: [each] for name, each in zip(names, marked, strict=False)}
    save(folder, names, files, render)
    import_path(api, folder)
    raised, gone, wrong = (next(m["id"] for m in current(api) if each["words"] in m["text"]) for each in marked)
    api.ok("PATCH", f"/memories/{raised}", {"priority": "P0", "kind": "lesson", "tags": ["mine"]})
    api.ok("DELETE", f"/memories/{gone}")
    correction = api.supersede(wrong, "It is otherwise.", "checked")
    first, second, third = names[:3]
    edited = [marked[0] | {"words": f"{marked[0]['words']} too"}]
    rotated = {second: files[first], third: files[second], first: files[third]}
    for state in rotated, {}, files, files | {first: edited}, files:
        save(folder, names, state, render)
        import_path(api, folder)
        found = {mark: [m for m in current(api) if f"{mark} " in m["text"]] for mark in ("set", "gone", "wrong")}
        assert [(m["priority"], m["kind"], m["tags"]) for m in found["set"]] == [("P0", "lesson", ["mine"])] * bool(
            state
        )
        assert (found["gone"], found["wrong"]) == ([], [])
        assert correction in [memory["id"] for memory in current(api)]


def plan(api):
    events = api.get("/events", project=api.project)["events"]
    events = {event["id"]: event for event in events if event["reason"] != "Deleted in beads."}
    tasks = [
        [event[name] for name in ("ref", "title", "status", "ready", "outcome")]
        + sorted(events[key]["ref"] for key in event["depends_on"] if key in events)
        for event in events.values()
    ]
    return sorted(tasks), sorted(memory["text"] for memory in current(api) if not memory["event"])


@pytest.mark.parametrize("seed", range(2))
def test_a_task_graph_is_mirrored_and_an_older_snapshot_changes_nothing(api, tmp_path, seed):
    chance, file = random.Random(seed), tmp_path / "issues.jsonl"
    issues, remembered, snapshots = {n: {"id": f"x-{n}", "title": sentence(chance)} for n in range(4)}, {}, []
    for step in range(ROUNDS):
        for number in 0, *chance.sample(range(1, 6), 3):
            issue = issues.setdefault(number, {"id": f"x-{number}", "title": sentence(chance)})
            issue["updated_at"] = f"2024-05-0{step + 1}T00:00:00Z"
            was_closed = issue.get("status") == "closed"
            match chance.choice(["title", "status", "status", "comment", "comment", "edge", "delete"]):
                case "title":
                    issue["title"] = sentence(chance)
                case "status":
                    issue |= {"status": chance.choice(["open", "closed", "deferred"]), "close_reason": sentence(chance)}
                case "comment":
                    issue["comments"] = [{"author": "mei", "text": chance.choice(["By day.", "By night.", ""])}]
                case "edge" if number:
                    issue["dependencies"] = [{"depends_on_id": "x-0"}] * chance.randrange(2)
                case "delete" if number and not was_closed:
                    del issues[number]
        remembered[chance.choice("ab")] = chance.choice(["", "Port 80.", "Port 443."])
        records = [
            *issues.values(),
            *({"_type": "memory", "key": k, "value": v and k + v} for k, v in remembered.items()),
        ]
        snapshots.append("\n".join(map(json.dumps, records)))
        import_path(api, write(file, snapshots[-1]))
        import_path(fresh := other(api, step), file)
        assert plan(api) == plan(fresh)
        import_path(api, write(file, chance.choice(snapshots)))
        assert plan(api) == plan(fresh)


def test_a_transcript_gives_each_turn_once_however_it_is_renamed_or_cut(api, tmp_path):
    chance, turns = random.Random(0), []
    for step in range(4):
        stamp = {"timestamp": f"2024-05-0{step + 1}T00:00:00Z"}
        turns += [
            user(f"Why is the {sentence(chance)} slow?") | stamp,
            agent(f"The {sentence(chance)} is full.") | stamp,
        ]
        for messages in turns, turns[: 2 * chance.randint(1, step + 1)]:
            import_path(api, write(tmp_path / f"{chance.choice(WORDS)}.json", json.dumps(messages)))
        if not step:
            forgotten = current(api)[0]
            api.ok("DELETE", f"/memories/{forgotten['id']}")
    import_path(fresh := other(api, "fresh"), write(tmp_path / "whole.json", json.dumps(turns)))
    expected = [memory["text"] for memory in current(fresh) if memory["text"] != forgotten["text"]]
    assert sorted(memory["text"] for memory in current(api)) == sorted(expected) != []


def test_exports_in_any_order_give_what_the_latest_gives(api, fresh, tmp_path):
    chance, exports, copied = random.Random(0), [], Api(fresh.app, fresh.http, api.project)
    for _ in range(4):
        api.remember(sentence(chance))
        api.supersede(chance.choice(current(api))["id"], sentence(chance), "changed")
        exports.append(api.http.get("/export/file", params={"project": api.project}).raise_for_status().text)
        for text in exports[-1], chance.choice(exports):
            import_path(copied, write(tmp_path / f"{chance.choice(WORDS)}.jsonl", text))
            assert knowledge(copied) == knowledge(api)


def test_a_history_is_mirrored_through_resets_and_their_undoing(api):
    def commits(api):
        with api.app.store.read() as reader:
            return sorted(commit.ref for commit in reader.commits_in(api.project) if reader.is_current(commit.id))

    chance, history, snapshots = random.Random(0), History(api), []
    for step in range(ROUNDS):
        history.commit(f"Rework the {sentence(chance)}", f"src/{chance.choice(WORDS)}.py")
        snapshots.append(list(history.commits))
        if step % 2:
            history.revert(chance.choice(history.commits)["hash"], "It was slower.")
        else:
            history.commits = list(chance.choice(snapshots))
        history.send()
        again = History(other(api, step))
        again.commits = history.commits
        again.send()
        assert commits(api) == commits(again.api) != []
