"""`treering hook AGENT`: records an agent's event, and answers with the memories to add to its context.

Whatever happens, it exits 0 in time, with nothing but the agent's format on stdout.
"""

from __future__ import annotations

import json
import os
import re
import select
import signal
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from treering import portable
from treering.errors import InvalidInput, TreeringError
from treering.service.base import limits
from treering.service.base.address import Address, find_address
from treering.service.base.build import installed_build
from treering.service.base.home import Home, create_data_folder
from treering.service.base.project_name import current_project, keep_project, project_root, superproject
from treering.service.base.scoped_cache import cache_scope
from treering.service.base.server_url import remote_server, remote_url, without_token
from treering.service.base.work_line import folder_below_root
from treering.service.client.branch_reports import BranchWatch
from treering.service.hooks import agent_tools, hook_check, payloads
from treering.service.hooks.agents import AGENTS, adapter_of
from treering.service.hooks.call_screen import is_capture_off, notice_for, screened
from treering.service.hooks.light_http import post_local, post_remote
from treering.service.hooks.payloads import HookCall
from treering.service.hooks.repository_check import LastCheck, import_setting
from treering.service.hooks.session_files import SessionFiles
from treering.service.hooks.session_folder import in_own_project
from treering.service.local.imported_repositories import RepositoryFiles, common_folder

if TYPE_CHECKING:
    from subprocess import Popen

# From the start of the process: when waiting ends, and when the process ends whatever it is doing.
_WAIT_SECONDS, _EXIT_SECONDS = 1.5, 1.8
_POLL_SECONDS = 0.02
# How long the first edit of a file may wait for the service.
_EDIT_SECONDS = 1.0
# How long git may take to tell what became of branches. A process of its own does what takes longer.
_BRANCH_SECONDS = 0.5
# A shell that ends in `exec` hands its own age on, so no more than this is put down to starting up.
_START_UP_SECONDS = 0.6
# For the connection to a server, its TLS handshake and the way back.
_NETWORK_SECONDS = 0.3
# The request is at the start or the end of a long prompt, around whatever was pasted.
_PROMPT_END_CHARS = 1_000
# Programs for work that outlives the hook.
_START_SERVICE = (
    "from treering.service.client.launcher import Launcher; from treering.service.base.home import Home; "
    "Launcher(Home()).start()"
)
_SEND_OUTBOX = "from treering.service.hooks.outbox_sender import main; main()"
_SETTLE_BRANCHES = "from treering.service.hooks.catch_up import settle_branches; settle_branches()"
_CATCH_UP = "from treering.service.hooks.catch_up import main; main()"


def run(agent: str, project: str | None = None) -> NoReturn:
    """Answers the hook whose JSON is on stdin, and ends the process."""
    Hook(agent, project).run()


class Hook:
    """One run of a hook. It always has a reply ready, so that a signal or the timer can end it at any moment."""

    def __init__(self, agent: str, project: str | None) -> None:
        self._agent, self._project = agent, project
        self._started = time.monotonic() - min(_process_age(), _START_UP_SECONDS)
        self._deadline = self._started + _WAIT_SECONDS
        self.reply = ""
        self._notice = ""
        self._is_off = False  # capture is paused, or the folder excluded

    def run(self) -> NoReturn:
        """Sets the timer, answers the hook and exits."""
        try:
            for number in (signal.SIGTERM, signal.SIGINT, portable.HANG_UP):
                signal.signal(number, self._exit_now)
            portable.call_after(self._started + _EXIT_SECONDS - time.monotonic(), self._exit_now)
            os.umask(0o077)
            # Read even when there is nothing to do, or the agent would be writing to a closed pipe.
            self.answer(_read_input(self._deadline))
        except Exception as error:
            _log(f"{type(error).__name__}: {error}")
        finally:
            self._exit_now()

    @cache_scope()
    def answer(self, payload: dict[str, Any] | None) -> None:
        """Records the event, and improves `reply` as more is known."""
        if os.environ.get("TREERING_NO_HOOKS"):
            if payload and self._agent in AGENTS and (call := payloads.read(self._agent, payload)):
                screened(Home(), call, is_off=True)
            return
        if self._agent not in AGENTS:
            _log(f"name the agent, one of {', '.join(AGENTS)}")
            return
        self.reply = adapter_of(self._agent).reply("", "", "")
        if payload is None:
            _log("stdin holds no JSON object")
            return
        if call := payloads.read(self._agent, payload):
            self._set_reply(call)
            if payload.get(hook_check.FIELD):
                self._set_reply(call, hook_check.answer(call, Home(), self._deadline))
                return
            # The folder that the agent has gone to may be excluded, though the session's is not.
            given, call = call, in_own_project(Home(), call)
            self._is_off = is_off = any(
                is_capture_off(Home(), each, self._project or current_project(each.cwd)) for each in {given, call}
            )
            if not (is_off or self._project):
                keep_project(call.cwd)
            if notice := "" if is_off else notice_for(call):
                self._notice = agent_tools.runnable(notice)
                self._set_reply(call, "", self._notice)
            call = screened(Home(), call, is_off=is_off)
            if call.moment == "edit":
                self._deadline = min(self._deadline, time.monotonic() + _EDIT_SECONDS)
            try:
                if url := remote_url():
                    self._handle_remote(call, Home(), url)
                else:
                    self._handle_local(call, Home())
            finally:
                if not call.takes_context:
                    self._settle_branches(call, self._project or current_project(call.cwd), None)
                if call.moment != "edit" and not is_off:
                    self._keep_current(call, Home())

    def _keep_current(self, call: HookCall, home: Home) -> None:
        """Starts a catch-up if the repository has changed since its import, or is new and may be imported."""
        if (common := common_folder(Path(call.cwd))) is None:
            return
        files, checkout = RepositoryFiles.of(home, common), project_root(call.cwd)
        if record := files.read():
            if not (record.documents or record.history):
                return
            if (check := LastCheck.read(files)).problem:
                _log(f"{checkout} could not be imported: {check.problem}")
        if check.is_outdated(checkout) if record else import_setting(home):
            _run_detached(_CATCH_UP, checkout, self._project or current_project(call.cwd))

    def _handle_local(self, call: HookCall, home: Home) -> None:
        files = self._record(call, home, home)
        address = find_address(home)
        if address is None:
            address = self._start_service(call, home)
        if address is None:
            self._settle_branches(call, files.project, None)
            return
        try:
            if call.takes_context:
                post = partial(post_local, address)
                self._settle_branches(call, files.project, post)
                self._inject(call, files, post, deadline=time.time() + self._deadline - time.monotonic())
        finally:
            if call.moment == "start" and address.detached and address.build != installed_build():
                _run_detached(_START_SERVICE)

    def _start_service(self, call: HookCall, home: Home) -> Address | None:
        """Starts the service. An opening or a prompt waits for its address, which a failed start never publishes."""
        launcher = _run_detached(_START_SERVICE)
        while call.takes_context and call.moment != "edit" and time.monotonic() < self._deadline:
            ended = launcher.poll() is not None
            if (address := find_address(home)) or ended:
                return address
            time.sleep(_POLL_SECONDS)
        return None

    def _handle_remote(self, call: HookCall, home: Home, url: str) -> None:
        from treering.service.local.outbox import Outbox

        outbox = Outbox(home, url)
        files = self._record(call, home, outbox.home)
        server = remote_server()  # only now, so that a bad token loses no capture
        assert server
        if call.moment != "edit" and outbox.waiting():
            _run_detached(_SEND_OUTBOX)
            if problem := outbox.problem():
                _log(f"captures are waiting: {problem}")
        if call.takes_context:
            self._settle_branches(call, files.project, partial(post_remote, server))
            # The server's clock may differ, so it is told a length of time.
            within = max(self._deadline - time.monotonic() - _NETWORK_SECONDS, 0.0)
            self._inject(call, files, partial(post_remote, server), within=within)

    def _record(self, call: HookCall, home: Home, folder: Home) -> SessionFiles:
        """Writes the call to the session's files in `folder`, which is the data folder or an outbox in it."""
        files = SessionFiles(folder, call, self._project or current_project(call.cwd))
        try:
            if folder is not home:
                create_data_folder(home)
            files.record()
        except OSError as error:  # a full disk need not keep a running service from answering
            _log(f"{error.filename or home.path} cannot be written: {error.strerror}")
        return files

    def _inject(self, call: HookCall, files: SessionFiles, post: Callable[..., Any], **time_limit: float) -> None:
        """Asks the service what to add to the agent's context, and makes that the reply."""
        request = {"session": call.session, "project": files.project, "line": files.line, **time_limit}
        if call.moment == "edit":
            self._inject_for_edit(call, files, post, request | _reader_of(call))
            return
        prompt, opening = without_token(call.prompt), files.pending_opening()
        if len(prompt) > 2 * _PROMPT_END_CHARS:
            prompt = f"{prompt[:_PROMPT_END_CHARS]}\n{prompt[-_PROMPT_END_CHARS:]}"
        request |= {"opening": opening, "prompt": prompt}
        tools = agent_tools.tools_of(call.agent, call.cwd) if opening and not self._is_off else None
        notices = adapter_of(call.agent).shows_notices
        newest: dict[str, object] = {"tools": tools, "notices": notices, "log": not self._is_off}
        newest |= {"folder": below} if (below := folder_below_root(call.cwd)) else {}
        root = project_root(call.cwd)
        place = {"checkout": root} if root.isprintable() and not remote_url() else {}
        place |= {"superproject": around} if (around := superproject(call.cwd)) else {}
        answer = self._ask(post, request, _reader_of(call), newest, *filter(None, [place]))
        notice = "\n".join(filter(None, (agent_tools.runnable(answer.get("notice", "")), self._notice)))
        self._set_reply(call, answer["text"], notice)
        if opening and not answer["late"]:
            files.mark_opened()

    def _ask(self, post: Callable[..., Any], request: Mapping[str, object], *later: Mapping[str, object]) -> Any:
        """Posts a request with the fields that `later` releases added, of which an older server gets fewer."""
        try:
            return post(
                "/injections", {key: value for part in (request, *later) for key, value in part.items()}, self._deadline
            )
        except InvalidInput:
            if not later:
                raise
        return self._ask(post, request, *later[:-1])

    def _settle_branches(self, call: HookCall, project: str, post: Callable[..., Any] | None) -> None:
        """Reports merged and deleted branches before the agent is told anything, or without `post` only notes them."""
        if call.moment == "edit" or (watch := BranchWatch.of(Home(), call.cwd)) is None:
            return
        deadline = min(time.monotonic() + _BRANCH_SECONDS, self._deadline - _BRANCH_SECONDS)
        try:
            if post:
                send = partial(post, "/branches", deadline=deadline)
                watch.report(send, project, recheck=call.moment == "start", deadline=deadline)
            else:
                watch.note(deadline)
        except TimeoutError:
            _run_detached(_SETTLE_BRANCHES, call.cwd, project)
        except (TreeringError, OSError) as error:  # an older server, or a token that only reads
            _log(f"branches were not reported: {error}")

    def _inject_for_edit(
        self, call: HookCall, files: SessionFiles, post: Callable[..., Any], request: Mapping[str, object]
    ) -> None:
        texts = []
        for path in files.edited.new():
            files.edited.count_try(path)
            answer = post("/injections", {**request, "file": path}, self._deadline)
            if not answer["late"]:
                files.edited.mark_answered(path)
            texts.append(answer["text"])
            self._set_reply(call, "\n".join(filter(None, texts)))

    def _set_reply(self, call: HookCall, context: str = "", notice: str = "") -> None:
        self.reply = adapter_of(call.agent).reply(call.event, context, notice)

    def _exit_now(self, *_: object) -> NoReturn:
        reply, self.reply = self.reply, ""
        with suppress(OSError):
            if reply:
                os.write(1, f"{reply}\n".encode())
        os._exit(0)


def _reader_of(call: HookCall) -> dict[str, object]:
    """Names the agent, and the rules files that are links, since an import knows those only by their targets."""
    top, own, links = project_root(call.cwd), adapter_of(call.agent).context.repository_files, {}
    with suppress(OSError), os.scandir(top) as files:
        for file in files:
            if file.is_symlink() and re.fullmatch(own, file.name):
                links[file.name] = os.path.relpath(os.path.realpath(file), top)
    return {"agent": call.agent, "links": {name: path for name, path in links.items() if path.isprintable()}}


def _read_input(deadline: float) -> dict[str, Any] | None:
    """Reads the JSON object on stdin. It returns once the object is whole, since not every agent closes the pipe."""
    data = bytearray()
    while len(data) <= limits.BODY_BYTES and _has_input(deadline):
        if not (chunk := os.read(0, 2**20)):
            break
        data += chunk
        if chunk.rstrip().endswith(b"}") and (payload := _parse(data)) is not None:
            return payload
    return _parse(data)


def _has_input(deadline: float) -> bool:
    """Waits for stdin. Windows cannot wait for a pipe, so there the read blocks, and the timer ends the hook."""
    return sys.platform == "win32" or bool(select.select([0], [], [], max(deadline - time.monotonic(), 0))[0])


def _parse(data: bytearray) -> dict[str, Any] | None:
    try:
        payload = json.loads(data.decode(json.detect_encoding(data), errors="replace"), strict=False)
    except (ValueError, RecursionError):
        return None
    return payload if isinstance(payload, dict) else None


def _run_detached(program: str, *arguments: str) -> Popen[bytes]:
    """Runs Python code in a process that shares no pipe or group with the agent."""
    import subprocess

    nowhere = subprocess.DEVNULL
    command = [sys.executable, "-P", "-c", program, *arguments]
    return subprocess.Popen(
        command,
        stdin=nowhere,
        stdout=nowhere,
        stderr=nowhere,
        start_new_session=True,
        creationflags=portable.NEW_SESSION,
    )


def _process_age() -> float:
    """Returns the seconds since the process began. Only Linux tells; elsewhere it is the processor time."""
    age = 0.0
    if sys.platform == "linux":
        with suppress(OSError, ValueError, IndexError), open("/proc/self/stat", "rb") as file:
            ticks = int(file.read().rpartition(b")")[2].split()[19])
            age = time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
    return max(age, time.process_time())


def _log(problem: str) -> None:
    """Writes to stderr, which agents keep for their debug logs when a hook succeeds."""
    with suppress(OSError):
        os.write(2, f"treering hook: {problem[:500]}\n".encode(errors="replace"))
