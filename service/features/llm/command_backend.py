"""Gets one completion from an agent's command line, or from any command that reads a prompt and prints an answer."""

from __future__ import annotations

import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import IO

from treering import portable
from treering.service.base.config import Config
from treering.service.base.llm_errors import MAX_REPLY_BYTES, LlmError, LlmOutputError, LlmUnavailable
from treering.service.features.llm import presets
from treering.service.features.llm.error_messages import telling_line

_TAIL_BYTES = 16_000


def complete(config: Config, system: str, prompt: str, seconds: float, stopping: threading.Event, folder: Path) -> str:
    """Runs the command in an empty folder and returns its output. Raises `LlmError` if it fails or overruns.

    An agent always runs in `folder`, because it would add each new one to its list of projects.
    """
    environment = os.environ | {"TREERING_NO_HOOKS": "1"}
    try:
        with tempfile.TemporaryDirectory(prefix="treering-llm-", ignore_cleanup_errors=True) as scratch:
            if config.llm == "command":
                command = [os.path.expanduser(argument) for argument in config.llm_command]
                return _run(command, environment, Path(scratch), f"{system}\n\n{prompt}", seconds, stopping)
            program = os.path.expanduser(config.llm_program)
            if os.path.basename(program) == config.llm and os.access(program, os.X_OK):
                # A script needs the Node that was installed beside it.
                environment["PATH"] = os.pathsep.join([os.path.dirname(program), *os.get_exec_path()])
            instructions = Path(scratch, "instructions.md")
            instructions.write_text(system, "utf-8")
            folder.mkdir(mode=0o700, exist_ok=True)
            options = presets.PRESETS[config.llm](presets.AgentCall(environment, folder, instructions))
            command = [config.llm, *options.arguments, *(("--model", config.llm_model) if config.llm_model else ())]
            # An agent attaches the file that "@path" names, tools or no tools. A prompt's data is JSON, so this is "@".
            given = prompt.replace("@", r"\u0040")
            try:
                return _run(command, environment | options.variables, folder, given, seconds, stopping)
            finally:
                presets.delete_sessions(config.llm, folder)
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        raise LlmUnavailable(f"command cannot be started ({type(error).__name__})") from None


def _run(
    command: list[str],
    environment: Mapping[str, str],
    folder: Path,
    prompt: str,
    seconds: float,
    stopping: threading.Event,
) -> str:
    # Files without a name, in place of pipes: a command that never reads, or leaves a child behind, cannot block us.
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as answer, tempfile.TemporaryFile() as errors:
        given.write(prompt.encode(errors="replace"))
        given.seek(0)
        process = subprocess.Popen(
            command,
            stdin=given,
            stdout=answer,
            stderr=errors,
            cwd=folder,
            env={**environment, "PWD": str(folder)},
            start_new_session=True,
            creationflags=portable.NEW_SESSION,
        )
        deadline = time.monotonic() + seconds
        try:
            while process.poll() is None:
                if stopping.wait(0.02):
                    raise LlmError("was interrupted")
                if time.monotonic() > deadline:
                    raise LlmError(f"did not answer within {seconds:g} s", said=telling_line(_tail(errors), prompt))
                if max(_size(answer), _size(errors)) > MAX_REPLY_BYTES:
                    raise LlmOutputError("wrote too much")
        finally:
            portable.signal_session(process.pid, portable.KILL)
            process.wait()
        if process.returncode:
            # Claude Code prints its errors as the answer.
            said = telling_line(f"{_tail(errors)}\n{_tail(answer)}", prompt)
            raise LlmError(f"command ended with status {process.returncode}", said=said)
        answer.seek(0)
        return answer.read(MAX_REPLY_BYTES).decode(errors="replace")


def _size(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size


def _tail(file: IO[bytes]) -> str:
    """Returns the end of what a command has written. This moves its place in the file, so it is about to be ended."""
    file.seek(max(0, _size(file) - _TAIL_BYTES))
    return file.read(_TAIL_BYTES).decode(errors="replace")
