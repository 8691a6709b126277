"""What single agents do differently, beyond the session in their fixture."""

import html
import json

import pytest

from treering.service.hooks import payloads
from treering.service.hooks.agents import adapter_of
from treering.service.text import injection_marks
from treering.service.text.transcripts import formats


@pytest.mark.parametrize(("text", "is_explained"), [("Return Result<T>, never panic", True), ("Use cents", False)])
def test_what_gemini_has_escaped_is_explained_and_still_known_as_ours(text, is_explained):
    reply = json.loads(adapter_of("gemini").reply("BeforeAgent", injection_marks.mark(text), ""))
    escaped = html.escape(reply["hookSpecificOutput"]["additionalContext"]).replace("&amp;", "&")
    assert ("stands for the less-than sign" in escaped) == is_explained
    assert injection_marks.strip(f"{escaped}\nMy own words") == "My own words"


@pytest.mark.parametrize(
    ("tool", "given"),
    [
        ("Edit", {"path": "totals.py"}),
        ("Edit", "*** Begin Patch\n*** Update File: totals.py\n"),
        ("replace_string_in_file", {"filePath": "totals.py"}),
        ("multi_replace_string_in_file", {"replacements": [{"filePath": "totals.py"}]}),
        ("apply_patch", {"input": "*** Begin Patch\n*** Add File: totals.py\n"}),
    ],
)
def test_copilots_edits_name_their_file_in_the_command_and_in_vs_code(tool, given):
    edit = {"hook_event_name": "PostToolUse", "session_id": "s", "tool_name": tool, "tool_input": given}
    assert payloads.read("copilot", edit).files == ("totals.py",)
    assert payloads.read("copilot", edit | {"tool_name": "read_file"}) is None  # VS Code ignores the matcher


def test_only_what_a_person_typed_to_copilot_is_the_users():
    records = [
        {"type": "user.message", "data": {"content": "typed", "transformedContent": "typed, with a reminder"}},
        {"type": "user.message", "data": {"content": "a skill's body", "source": "skill-review"}},
        {"type": "user.message", "data": {"content": "go on", "isAutopilotContinuation": True}},
        {"type": "user.message", "agentId": "a1", "data": {"content": "a sub-agent's task"}},
        {"type": "assistant.message", "data": {"content": "answered"}},
    ]
    assert [entry.text for _, entry in formats.entries(list(enumerate(records)))] == ["typed", "answered"]
