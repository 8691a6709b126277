"""A hook's call that only checks the way to the service, for `doctor`. It leaves nothing behind."""

from __future__ import annotations

import json
import zlib
from functools import partial

from treering.errors import TreeringError
from treering.service.base.address import find_address
from treering.service.base.home import Home, create_data_folder
from treering.service.base.project_name import current_project
from treering.service.base.server_url import remote_server, remote_url
from treering.service.hooks.light_http import post_local, post_remote
from treering.service.hooks.payloads import HookCall
from treering.service.local.hook_files import write_hook_file

FIELD, REACHED = "treering_check", "treering-reached"


def payload(folder: str) -> str:
    """Returns the hook's JSON. It is a session's start, of which a release without this check captures nothing."""
    return json.dumps({"hook_event_name": "SessionStart", "session_id": "treering-doctor", "cwd": folder, FIELD: True})


def proof(home: Home) -> str:
    """Returns what a hook answers once it has reached the service that this process uses."""
    return f"{REACHED}-{zlib.crc32(ascii(remote_url() or home.path.resolve()).encode()):08x}"


def answer(call: HookCall, home: Home, deadline: float) -> str:
    """Writes where a capture would go, and asks for an injection. Returns the proof, or raises what went wrong."""
    create_data_folder(home)
    write_hook_file(trial := home.spool / "check", "")
    trial.unlink()
    if server := remote_server():
        post = partial(post_remote, server)
    elif address := find_address(home):
        post = partial(post_local, address)
    else:
        raise TreeringError(f"No service runs for its data folder, {home.path}.")
    # An injection that is due at once comes too late, so it is not recorded.
    request = {"session": call.session, "project": current_project(call.cwd), "within": 0, "log": False}
    post("/injections", request, deadline)
    return proof(home)
