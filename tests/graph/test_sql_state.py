"""The state in SQL answers every query as the state in memory does."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta, timezone
from typing import get_args

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from treering.graph import sql_state
from treering.graph.commits import SOURCE
from treering.graph.embedded.sqlite_connection import SqliteConnection
from treering.graph.model import Question, Relation
from treering.graph.reader import Reader
from treering.graph.selection import Selection, cohort_of, moment_of
from treering.graph.sql_state import Session, SqlState
from treering.graph.state import State

AT = datetime(2026, 3, 1, 12, 0, 0, 5, tzinfo=UTC)
PROJECTS, EVENTS, MEMORIES = ["p", "退款'\0"], ["e2", "e1", "e10"], ["m3", "m1", "m20", "m2"]
TEXTS = ["Use -d", "use -D.", "部署\0"]
RELATIONS = get_args(Relation)
LATER = AT + timedelta(days=1)
GROUPS = [("statements", "p"), ("path part", "p", "a.py"), ("tag", "x"), ("open",), ("named", "use -d")]
FILTERS = [{}, {"current": True}, {"current": False}, {"priority": "P0", "thread": "t"}, {"personal": False}]
FILTERS += [{"seen_by": "ann"}, {"readable": {"p"}}, {"groups": (("tag", "x"),)}, {"since": LATER}, {"cohorts": ()}]
SELECTIONS = [Selection("memories", project, **values) for project in (None, "p") for values in FILTERS]
SELECTIONS += [Selection("commits", "p", **values) for values in ({}, {"since": LATER})]
EVENT_SELECTIONS = [Selection("events", None, **values) for values in ({}, {"status": "done"}, {"since": LATER})]


def puts(kind, ids, **fields):
    values = st.fixed_dictionaries({}, optional={name: st.sampled_from(options) for name, options in fields.items()})
    return st.tuples(st.just(kind), st.sampled_from(ids), values)


steps = st.one_of(
    puts("project", PROJECTS, goal=TEXTS, active_on=[date(2026, 3, day) for day in (1, 2, 3)]),
    puts(
        "event",
        EVENTS,
        project=PROJECTS,
        title=TEXTS,
        status=["todo", "doing", "done"],
        ref=[None, "r"],
        lease=["", "l"],
        finished_at=[None, LATER],
        question=[None, Question("question", "Why?", AT)],
        forgotten=[False, False, True],
    ),
    puts(
        "memory",
        MEMORIES,
        project=PROJECTS,
        text=TEXTS,
        priority=["P0", "P1"],
        source=[None, None, SOURCE],
        thread=[None, None, "t"],
        event=[None, None, "e1"],
        ref=[None, "r"],
        files=[(), ("a.py",)],
        paths=[(), ("src/**",)],
        personal=[False, True],
        owner=[None, "ann"],
        tags=[(), ("x",)],
        created_at=[AT, LATER],
        retracted=[False, False, True],
        forgotten=[False, False, True],
        used_at=[None, AT.astimezone(timezone(timedelta(hours=8)))],
    ),
    st.tuples(st.sampled_from(["supersedes", "links_to"]), *[st.sampled_from(MEMORIES)] * 2),
    st.tuples(st.just("depends_on"), *[st.sampled_from(EVENTS)] * 2),
    st.integers(1, 4),  # undoes that many
)


def operation(state, step):
    if step[0] in RELATIONS:
        op = "unlink" if step[2] in state.targets(*step[:2]) else "link"
        return {"op": op, "relation": step[0], "source": step[1], "target": step[2], "at": AT, "reason": step[1]}
    kind, key, values = step
    if not (state.find_node(key) or state.find_project(key)):
        values = {"created_at": AT} | ({} if kind == "project" else {"project": "p"}) | values
    return {"op": "put", "type": kind, "id": key, "set": values}


def answers(state):
    """Returns the result of each query for all likely arguments, under the query's name."""
    ids, projects = [(key,) for key in (*EVENTS, *MEMORIES, "", "m2", "\ud800")], [(name,) for name in PROJECTS]
    edges = [(relation, *key) for relation in ("supersedes", "links_to", "depends_on") for key in ids]
    questions = {
        **dict.fromkeys(["project_names", "rules", "leased", "with_question", "held"], ((),)),
        **dict.fromkeys(["find_event", "find_memory", "node_ids", "produced_by", "supersession"], ids),
        **dict.fromkeys(["find_project", "commits_in", "active_days", "id_seeds"], projects),
        "derived_id": [(name, lambda seed: MEMORIES[0]) for name in PROJECTS],
        **dict.fromkeys(["events_in", "memories_in"], (*projects, (None,))),
        **dict.fromkeys(["targets", "sources"], edges),
        "is_current": [(key,) for key in state.memories],
        "with_ref": [("r",)],
        "with_title": [(text,) for text in TEXTS],
        "with_text": [(name, text) for name in PROJECTS for text in TEXTS],
        "last_in_thread": [(name, "t") for name in PROJECTS],
        "file_history": [(name, "a.py", 0, moment_of(LATER)) for name in PROJECTS],
        "pairs": [(relation,) for relation in RELATIONS],
        "members": GROUPS,
        "scan": [*((group,) for group in GROUPS), GROUPS[:3], ()],
        "select": [(each,) for each in (*SELECTIONS, *EVENT_SELECTIONS)],
        "count": [(each,) for each in (*SELECTIONS, *EVENT_SELECTIONS)],
        "size": [("memories",), ("memories", "p"), ("events", "p"), ("commits", "p"), ("ref", "r")],
    }

    def plain(value):
        return list(value) if isinstance(value, tuple | list | Iterator) else value

    found = {name: [plain(getattr(state, name)(*each)) for each in every] for name, every in questions.items()}
    every = Selection("memories", None)
    found["pages"] = [list(state.select(every, after=(moment_of(AT), key))) for key in (*MEMORIES, "unknown")]
    found["newest"] = list(state.select(every, newest_first=True)), list(state.scan(("memories",), newest_first=True))
    found["cohorts"] = [{cohort_of(memory): size for memory, size in state.cohorts(each)} for each in SELECTIONS]
    found["by cohort"] = [state.count(replace(every, cohorts={key})) for key in sorted(found["cohorts"][0])]
    tables = [(list(table), list(table.values()), len(table)) for table in (state.events, state.memories)]
    return found | {"reaches": set(state.reaches()), "tables": tables}


def test_the_comparison_asks_every_query():
    assert Reader.__abstractmethods__ <= answers(State()).keys()


@settings(max_examples=25, phases=[Phase.generate], deadline=None)
@given(st.lists(steps, min_size=10, max_size=30), st.sampled_from([3_000, 2**20]))
def test_it_answers_as_the_state_in_memory_does_after_any_changes_and_undos(changes, cache_bytes):
    with closing(SqliteConnection(None, lambda: None, writes=True)) as database:
        for statement in sql_state.TABLES:
            database.run(statement)
        session = Session(database, cache_bytes)
        states, done = (State(), SqlState(lambda: session)), []
        for state in states:
            for name in PROJECTS:
                state.apply(operation(state, ("project", name, {})))
        before = answers(states[0])
        for step in changes:
            if isinstance(step, int):
                for _ in range(min(step, len(done))):
                    before, undos = done.pop()
                    for undo in undos:
                        undo()
                assert answers(states[0]) == before
            else:
                op = operation(states[0], step)
                done.append((before, [state.apply(op) for state in states]))
                before = answers(states[0])
            assert answers(states[1]) == before
