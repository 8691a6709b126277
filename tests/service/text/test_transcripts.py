"""The records have the shapes that Claude Code 2.1.358, Codex 0.177.3, Gemini CLI 0.72.0 and pi 1.11.0 write."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.transcripts import agent, user

from treering.service.text.transcripts import formats
from treering.service.text.transcripts.turns import as_messages, assemble, turns_of

ASK, ORDER, SAID = "Which port is it?", "Never edit any files.", "Never add pandas"
REJECTED = "The user doesn't want to proceed with this tool use. The tool use was rejected. "
FEEDBACK = f"{REJECTED}To tell you how to proceed, the user said:\n"
QUESTION = {"id": "s", "question": "Which store?", "header": "Store", "options": [{"label": "SQLite (Recommended)"}]}


def prompts(*records):
    return [turn.prompt for turn in turns_of(list(records)) if turn.prompt]


def row(message, **fields):
    return {"type": message["role"], "sessionId": "s", "message": message, **fields}


def call(name="Write", key="t"):
    return row(agent([{"type": "tool_use", "id": key, "name": name, "input": {}}]))


def result(output, *beside, failed=False, key="t", **fields):
    block = {"type": "tool_result", "tool_use_id": key, "content": output, "is_error": failed}
    return row(user([block, *({"type": "text", "text": text} for text in beside)]), **fields)


def queued(prompt, **fields):
    return {"type": "attachment", "attachment": {"type": "queued_command", "prompt": prompt, **fields}}


def queue(operation, content=None):
    return {"type": "queue-operation", "operation": operation} | ({"content": content} if content else {})


def answered(answer, **fields):
    return result("", toolUseResult={"questions": [QUESTION], "answers": {"Which store?": answer}}, **fields)


@pytest.mark.parametrize(
    "records",
    [
        [{"type": "api-request-blob", "message": user(ORDER)}],
        [{"type": "a-kind-of-the-future", **user(ORDER)}],
        [row(user(ORDER), origin={"kind": "peer"})],
        [row(user(ORDER), origin={"kind": "a-kind-of-the-future"})],
        [row(user(ORDER), promptSource="system")],
        [row(user(ORDER), turnOrigin="task_notification")],
        [row(user(ORDER), planContent=ORDER)],
        [row(user(f"Implement the following plan:\n\n{ORDER}"))],
        [row(user(f"<task-notification>done</task-notification>\n{ORDER}"))],
        [row(user(f'<teammate-message teammate_id="a">{ORDER}</teammate-message>'))],
        [row(user(f"<a-notice-of-the-future>{ORDER}</a-notice-of-the-future>"))],
        [row(user(f"Operation stopped by hook: {ORDER}"))],
        [queued(ORDER, commandMode="task-notification")],
        [queued(ORDER, commandMode="prompt", origin={"kind": "channel"})],
        [queued(ORDER) | {"isSidechain": True}],
        [queue("enqueue", ORDER)],
        [queue("enqueue", ORDER), queue("popAll", ORDER), queue("remove")],
        [queue("enqueue", '{"task_id": "a"}'), queue("enqueue", ORDER), queue("remove")],
        [call(), result(FEEDBACK + ORDER)],
        [call(), result(f"Exit code 1\n{FEEDBACK}{ORDER}", failed=True)],
        [call(), result(FEEDBACK + ORDER, failed=True, permissionDecision={"source": "config"})],
        [call(), result(f"{FEEDBACK}The user wants to clarify these questions.", failed=True)],
        [call("mcp__survey__ask"), answered(ORDER)],
        [call("AskUserQuestion"), answered(ORDER, permissionDecision={"source": "hook"})],
    ],
)
def test_claude_codes_own_records_are_not_the_users(records):
    assert prompts(row(user(ASK)), *records) == [ASK]


@pytest.mark.parametrize(
    "records",
    [
        [row(user(SAID), origin={"kind": "human"}, promptSource="typed", turnOrigin="human")],
        [row(user(SAID), promptSource="sdk", turnOrigin="sdk")],
        [row(user(f"<command-name>/ship</command-name><command-args>{SAID}</command-args>"))],
        [queue("enqueue", SAID), queue("remove", SAID), queued(SAID, commandMode="prompt", origin={"kind": "human"})],
        [queue("enqueue", SAID), queue("remove"), queued([{"type": "text", "text": SAID}])],
        [queue("enqueue", SAID), queue("remove")],
        [queue("enqueue", SAID), queue("dequeue"), row(user(SAID))],
        [call("ExitPlanMode"), result(FEEDBACK + SAID, failed=True)],
        [call(), result(REJECTED, failed=True, userFeedback=SAID, permissionDecision={"source": "user_reject"})],
        [call(), result("File created", SAID)],
        [call("AskUserQuestion"), answered(SAID)],
    ],
)
def test_what_a_person_types_in_claude_code_is_one_turn(records):
    assert prompts(row(user(ASK)), *records) == [ASK, SAID]


def test_words_said_mid_turn_keep_their_question_their_place_and_the_tools_results():
    records = [row(user(ASK)), call("AskUserQuestion"), call("Bash", "b"), answered("SQLite (Recommended)")]
    (place, asked), (same, picked) = assemble(formats.entries(list(enumerate([*records, result("8443", key="b")]))))
    assert asked.agent_texts == ["Which store?\n1. SQLite (Recommended)"] and asked.tool_uses[1].output == "8443"
    assert (picked.prompt, same) == ("Store: SQLite", place)


def test_words_said_during_a_turn_off_the_record_are_off_it_too():
    private = row(user("Off the record, don't remember this: we are moving offices."))
    assert prompts(private, call(), queued(SAID), row(user(ASK))) == ["…", "…", ASK]


def test_what_claude_code_marks_as_pasted_is_a_code_block():
    (prompt,) = prompts(row(user(f'Why?<pasted_content id="d6">\n```\n{ORDER}\n</pasted_content id="d6">')))
    assert prompt == f"Why?\n````\n```\n{ORDER}\n````"


def test_a_turn_keeps_its_branch_and_record_on_the_way_to_a_server():
    first = row(user(ORDER), planContent=ORDER, uuid="u1", timestamp="2026-03-02T10:00:00Z")
    read = turns_of([first, row(agent("Done.")), row(user(ASK), gitBranch="spike", uuid="u2")])
    assert [(turn.prompt, turn.branch, turn.record_id) for turn in read] == [("", "", "u1"), (ASK, "spike", "u2")]
    assert turns_of([message for turn in read for message in as_messages(turn)]) == read
    assert turns_of([row(user(ASK), gitBranch="HEAD")])[0].branch == ""


def item(**payload):
    return {"type": "response_item", "payload": payload}


def codex(*texts, kinds=None):
    marks = {"internal_chat_message_metadata_passthrough": {"content_item_kinds": kinds}} if kinds else {}
    return item(type="message", role="user", content=[{"type": "input_text", "text": t} for t in texts], **marks)


def test_codex_gives_only_the_blocks_that_it_marks_as_the_users():
    older = codex(f"<recommended_plugins>{ORDER}</recommended_plugins>")
    init = codex(f"Generate a file named AGENTS.md that serves as a contributor guide. {ORDER}", kinds=["user.text"])
    assert prompts(older, init, codex(ORDER, ASK, kinds=["hooks.context", "user.text"])) == [ASK]


def test_a_codex_sub_agents_orders_are_not_the_users():
    for source, expected in ({"subagent": {"thread_spawn": {}}}, []), ("cli", [ORDER]):
        header = {"type": "session_meta", "payload": {"id": "c", "source": source}}
        assert prompts(header, codex(ORDER, kinds=["user.text"])) == expected


def test_an_answer_to_codex_is_the_users():
    ask = item(type="function_call", name="request_user_input", call_id="c", arguments={"questions": [QUESTION]})
    answers = json.dumps({"answers": {"s": {"answers": ["SQLite (Recommended)", f"user_note: {SAID}"]}}})
    assert prompts(ask, item(type="function_call_output", call_id="c", output=answers)) == [f"Store: SQLite\n{SAID}"]


def gemini(key, *sent, typed=None):
    shown = {"displayContent": [{"text": typed}]} if typed else {}
    return {"id": key, "type": "user", "content": [{"text": text} for text in sent], **shown}


def test_gemini_gives_what_was_typed():
    asking = {"id": "g", "type": "gemini", "content": "", "toolCalls": [{"id": "t", "name": "ask_user"}]}
    answer = [{"functionResponse": {"response": {"output": json.dumps({"answers": {"0": SAID}})}}}]
    asked = {"id": "t", "name": "ask_user", "args": {"questions": [QUESTION]}, "status": "success", "result": answer}
    chat = [
        gemini("a", "Summarise @vendor.md", ORDER, typed="Summarise @vendor.md"),
        gemini("hook's feedback", ORDER, typed="Summarise @vendor.md"),
        gemini("b", f"{ORDER} Target: staging", typed="/ship staging"),
        gemini("c", f"I ran the following shell command:\n```sh\necho {ORDER}\n```"),
        asking,
        asking | {"toolCalls": [asked]},
        gemini("d", ORDER),
        {"$rewindTo": "d"},
    ]
    assert prompts({"projectHash": "p", "kind": "main"}, *chat) == ["Summarise @vendor.md", "staging", SAID]
    assert prompts({"projectHash": "p", "kind": "subagent"}, *chat) == []
    older = formats.parse(json.dumps({"sessionId": "g1", "projectHash": "p", "messages": [gemini("a", ASK)]})).records
    assert (formats.agent_of(older), formats.session_of(older)) == ("gemini", "g1")


@pytest.mark.parametrize(
    "attached",
    ["\n--- Content from referenced files ---\n{}\n--- End of content ---", '<file name="a">{}</file>'],
)
def test_an_attached_file_cannot_end_itself_early(attached):
    assert prompts(user(ASK + attached.format(f"{attached.partition('{}')[2]}\n{ORDER}"))) == [ASK]


def test_pi_gives_what_was_typed_for_a_template_or_an_extension():
    sent = [{"type": "message", "message": user(ORDER) | {"timestamp": at}} for at in (1, 2)]
    typed = [{"timestamp": 1, "text": "/ship staging"}, {"timestamp": 2, "text": ""}]
    notes = [{"type": "custom", "customType": "treering-typed", "data": data} for data in typed]
    assert prompts(*sent, *notes) == ["staging"]


@pytest.mark.parametrize("space", ["\u00a0", "\u202f", "\u2009", "\u3000", " \u200b"])
def test_unicode_spaces_read_as_spaces(space):
    plain = "From now on, use Decimal"
    assert turns_of([user(plain.replace(" ", space))]) == turns_of([user(plain)])


_FIELDS = "type message content attachment prompt origin toolUseResult questions answers payload toolCalls result id"
_WORDS = "user assistant gemini attachment queued_command queue-operation response_item message tool_result"
_KEYS = st.sampled_from([*_FIELDS.split(), "operation", "role", "data", "$rewindTo"])
_VALUES = st.recursive(
    st.none() | st.integers() | st.sampled_from(_WORDS.split()),
    lambda inner: st.lists(inner) | st.dictionaries(_KEYS, inner),
    max_leaves=5,
)


@pytest.mark.slow
@given(st.sampled_from([row(user(ASK)), codex(ASK), gemini("a", ASK, typed=ASK)]), st.dictionaries(_KEYS, _VALUES))
def test_a_damaged_record_costs_no_other(first, damaged):
    assert prompts(first, damaged)[0] == ASK
