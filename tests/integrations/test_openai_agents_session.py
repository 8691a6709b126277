"""The session, under the real SDK's runner with a scripted model."""

import asyncio
from itertools import count

import pytest
from support.in_process import client_of

from treering import Client

pytestmark = pytest.mark.slow  # the SDK takes seconds to import

RULE = "Never log a password."


def converse(session, prompt):
    """Runs a turn in which the model calls a tool and then answers. Returns the input of both model calls."""
    from agents import Agent, Model, ModelResponse, RunConfig, Runner, Usage, function_tool
    from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText

    inputs, ids = [], count(len(asyncio.run(session.get_items())))

    @function_tool
    def look() -> str:
        return "nothing unusual"

    class Scripted(Model):
        async def get_response(self, system_instructions, input, *_, **__):
            inputs.append(input)
            text = ResponseOutputText(type="output_text", text="Understood.", annotations=[])
            reply = (
                ResponseFunctionToolCall(type="function_call", name="look", arguments="{}", call_id=f"c{next(ids)}")
                if len(inputs) == 1
                else ResponseOutputMessage(
                    type="message", id=f"m{next(ids)}", role="assistant", status="completed", content=[text]
                )
            )
            return ModelResponse(output=[reply], usage=Usage(), response_id=None)

        def stream_response(self, *_, **__):
            raise NotImplementedError

    config = RunConfig(call_model_input_filter=session.with_memory, tracing_disabled=True)
    agent = Agent(name="coder", model=Scripted(), tools=[look])
    assert asyncio.run(Runner.run(agent, prompt, session=session, run_config=config)).final_output == "Understood."
    return inputs


def test_what_one_session_is_told_reaches_the_next_and_the_history_stays_as_it_was(api):
    from treering.integrations.openai_agents import TreeringSession

    with client_of(api) as client:
        first = TreeringSession("first", client)
        converse(first, f"From now on: {RULE}")
        converse(first, "Now look at the signup form")
        turns = [memory.text for memory in client.iter_memories(superseded=False) if memory.thread]
        assert [sum(words in turn for turn in turns) for words in (RULE, "signup form")] == [1, 1]

        second = TreeringSession("second", client)
        before_tool, after_tool = converse(second, "Add logging to the password form")
    pack, prompt = before_tool
    assert pack["content"].startswith("<treering-memory>\n## Rules") and "log a password" in pack["content"]
    assert after_tool[:2] == [pack, prompt]
    history = asyncio.run(second.get_items())
    assert history[:-1] == after_tool[1:]
    assert asyncio.run(second.pop_item()) == history[-1]
    assert asyncio.run(second.get_items(1)) == history[-2:-1]
    asyncio.run(second.clear_session())
    assert asyncio.run(second.get_items()) == []


def test_a_run_goes_on_when_treering_fails(tmp_path, caplog):
    from treering.integrations.openai_agents import TreeringSession

    (not_a_folder := tmp_path / "file").touch()
    session = TreeringSession("s", Client(home=not_a_folder, project="shop"))
    assert converse(session, "Hello")[0] == [{"role": "user", "content": "Hello"}]
    assert "gave no pack" in caplog.text and "did not capture" in caplog.text
