"""Which captured turns a pack shows."""

import pytest
from support.transcripts import agent, say, user

pytestmark = pytest.mark.real_model

RULE = "From now on, always use pnpm, never npm."
CAUSE = "The pnpm install fails on the build server because its lockfile was written by a newer major version."


def texts(api, task):
    return [api.get(f"/memories/{item['id']}")["text"] for item in api.recall(task)["items"]]


def test_a_rule_is_not_repeated_by_its_turn_or_the_agents_echo(api):
    say(api, user(RULE), agent("Understood, I'll use pnpm."))
    assert texts(api, "install a dependency with pnpm") == [RULE]


def test_a_remark_beside_a_match_is_left_out_until_it_is_asked_for(api):
    say(api, user("what broke?"), agent(CAUSE))
    say(api, user("you are a monster"), agent("Thanks."))
    shown = texts(api, "why does the pnpm install fail on the build server")
    assert CAUSE in shown and "you are a monster" not in shown
    assert "you are a monster" in texts(api, "who is a monster")
