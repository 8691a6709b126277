"""The `compress` command, which shrinks a log, a command's output or a message history."""

from __future__ import annotations

import json
import os
import re
import signal
import subprocess
import sys
from argparse import Namespace
from collections import deque
from contextlib import suppress
from typing import IO

from treering import portable
from treering.errors import InvalidInput, NotFound, StorageError
from treering.service.base.address import find_address
from treering.service.base.home import Home
from treering.service.base.server_url import remote_url
from treering.service.base.text_files import decode
from treering.service.base.work_line import work_line_of
from treering.service.cli.arguments import argument, flag
from treering.service.cli.command import CommandContext, UsageError, command
from treering.service.local.originals import Original, Originals, lines_of
from treering.service.text.compression.log_lines import strip_terminal_codes
from treering.service.text.compression.tool_output import DEFAULT_CHARS

_CHUNK_BYTES = 2**20
# Of an endless output, this many chunks from each end are held.
_END_CHUNKS = 128
_CANNOT_RUN, _NOT_FOUND, _SIGNALLED = 126, 127, 128


@command(
    argument("words", nargs="*", metavar="-- COMMAND", help="run this, without a shell, in place of reading stdin"),
    argument(
        "--limit", type=int, default=DEFAULT_CHARS, metavar="CHARS", help=f"the size to aim for ({DEFAULT_CHARS})"
    ),
    argument("--show", metavar="HANDLE", help="print the original"),
    argument("--lines", metavar="A-B", help="with --show: only these lines"),
    flag("--history", help="stdin is a request for POST /context, as JSON; print the reply"),
)
def compress(context: CommandContext, args: Namespace) -> None:
    """Shrink a log, test output, a stack trace or JSON, keeping every distinct error.

    treering compress < build.log
    treering compress -- pytest -x          (exits as the command does)
    treering compress --show HANDLE --lines 120-180
    """
    if sum((bool(args.words), args.show is not None, args.history)) > 1:
        raise UsageError("A command, --show and --history exclude each other.", "Give one of them.")
    if args.lines is not None and args.show is None:
        raise UsageError("--lines needs --show.", "Give the handle that was printed below the compressed text.")
    if args.limit < 1:
        raise UsageError("--limit must be at least 1.", f"It is a number of characters, by default {DEFAULT_CHARS}.")
    if args.show is not None:
        _show_original(context, args.show, args.lines)
    elif args.history:
        _compress_history(context)
    elif args.words and args.words != ["-"]:
        output, status = _run(context, args.words)
        with suppress(BrokenPipeError):
            _print_compressed(context, output, args.limit, status)
        # The command's status stands even if the reader has gone, so nothing is flushed on the way out.
        os._exit(status)
    elif sys.stdin is None or (sys.stdin.isatty() and not args.words):
        raise UsageError("There is nothing to compress.", "Pipe it in, or name a command after `--`.")
    else:
        _print_compressed(context, _read_bounded(context, sys.stdin.buffer), args.limit, None)


def _run(context: CommandContext, words: list[str]) -> tuple[bytes, int]:
    """Runs a command. Returns its stdout and stderr as they interleave, and its status as a shell would give it."""
    try:
        process = subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    except OSError as error:
        fix = "It runs without a shell; for pipes and the like, use `-- sh -c '...'`."
        context.terminal.error(f"{words[0][:200]!r} cannot be run: {error.strerror}. {fix}")
        return b"", _NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_RUN

    def forward(number: int, _: object) -> None:
        # A terminal has already sent Ctrl-C to the command, and a second one means "quit at once" to many.
        if number != signal.SIGINT or not _in_foreground():
            process.send_signal(number)

    before = {number: signal.signal(number, forward) for number in (signal.SIGINT, signal.SIGTERM, portable.HANG_UP)}
    assert process.stdout
    with process:
        output = _read_bounded(context, process.stdout)
    for number, handler in before.items():
        signal.signal(number, handler)
    return output, process.returncode if process.returncode >= 0 else _SIGNALLED - process.returncode


def _in_foreground() -> bool:
    if sys.platform == "win32":
        return True  # Ctrl-C reaches every process of the console
    with suppress(OSError), open(os.ctermid(), "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def _read_bounded(context: CommandContext, stream: IO[bytes]) -> bytes:
    head: list[bytes] = []
    tail: deque[bytes] = deque(maxlen=_END_CHUNKS)
    while chunk := stream.read(_CHUNK_BYTES):
        if len(tail) == _END_CHUNKS:
            context.terminal.warn(f"Only the first and the last {_END_CHUNKS} MB of the output were read.")
        (head if len(head) < _END_CHUNKS else tail).append(chunk)
    return b"".join([*head, *tail])


def _decoded(context: CommandContext, data: bytes) -> str:
    """Decodes output. A carriage return redraws a line, so it is hidden from the decoder, which ends a line there."""
    with suppress(UnicodeDecodeError):
        if b"\0" not in data[:4096]:
            return data.decode()
    try:
        decoded = decode(data if b"\0" in data[:4096] else data.replace(b"\r", b"\x1e"), "The input")
    except InvalidInput:
        context.terminal.warn(f"The input is binary ({len(data)} bytes); only the text in it is kept.")
        runs = re.findall(r"[^\x00-\x08\x0e-\x1a\x1c-\x1f\x7f\ufffd]{6,}", data.decode(errors="replace"))
        return "".join(run.strip("\n") + "\n" for run in runs)
    context.terminal.warn(decoded.warning)
    return decoded.text.replace("\x1e", "\r")


def _print_compressed(context: CommandContext, data: bytes, limit: int, status: int | None) -> None:
    whole = _decoded(context, data)
    text = shown = strip_terminal_codes(whole)
    handle = None
    if len(text) > limit:
        original = Original.of(whole)
        text = shown = original.text
        if len(short := original.compressed(limit)) + len(original.pointer) < len(text):
            text, shown = short, f"{short}\n"
            try:
                Originals(Home()).keep([original])
            except StorageError as error:
                context.terminal.warn(f"The original was not kept. {error}")
            else:
                handle, shown = original.handle, f"{short}\n{original.pointer}\n"
    sizes = {"original_chars": len(whole), "chars": len(text)}
    if context.terminal.as_json:
        context.terminal.json({"text": text, "handle": handle, **sizes, "exit_status": status})
    else:
        sys.stdout.write(shown)
        sys.stdout.flush()


def _show_original(context: CommandContext, handle: str, span: str | None) -> None:
    lines = lines_of(_original(context, handle))
    first, last = 1, len(lines)
    if span is not None:
        found = re.fullmatch(r"(\d{1,12})(?:(-)(\d{1,12})?)?", span, re.ASCII)
        if found:
            first, last = int(found[1]), int(found[3] or (last if found[2] else found[1]))
        if not (found and 1 <= first <= min(last, len(lines))):
            raise UsageError(f"--lines {span[:40]} is not a range in its {len(lines)} lines.", "Write it like 1-40.")
    shown = lines[first - 1 : last]
    context.reply({"text": "\n".join(shown), "handle": handle, "first_line": first, "lines": len(lines)}, shown)


def _original(context: CommandContext, handle: str) -> str:
    """Reads an original: from the data folder if this command shrank it, or from the service if `/context` did."""
    try:
        return Originals(Home()).read(handle)
    except NotFound:
        if not (remote_url() or find_address(Home())):
            raise
    return str(context.session.get(f"/originals/{handle}", project=context.project)["text"])


def _compress_history(context: CommandContext) -> None:
    try:
        request = json.loads(context.stdin())
    except (ValueError, RecursionError):
        request = None
    if isinstance(request, list):
        request = {"messages": request}
    if not isinstance(request, dict):
        raise InvalidInput("The input is not a history.", 'Send JSON like {"messages": [...], "budget": 8000}.')
    here = {"project": context.project, "line": work_line_of(os.getcwd())}
    unsent = None
    if remote_url():
        from treering.service.client.private_turns import unsent_context  # loads pydantic

        unsent = unsent_context(Home(), here | request)
    print(json.dumps(unsent or context.session.transport.request("POST", "/context", body=here | request)))
