"""The `status` command, for the data folder's service or for the team's server that `TREERING_URL` names."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing

from treering.errors import Forbidden, TreeringError, Unauthorized
from treering.service.base.address import Address, find_address
from treering.service.base.home import Home
from treering.service.base.server_url import URL_VARIABLE, Server, remote_server
from treering.service.cli import views
from treering.service.cli.command import CommandContext, command
from treering.service.cli.commands.pause import capture_lines, capture_state
from treering.service.client import launcher
from treering.service.client.session import Session
from treering.service.client.transport import Json
from treering.service.local.outbox import Outbox

_LOCAL_SECONDS, _DETAILS_SECONDS, _REMOTE_SECONDS = 3, 30, 5
_HEADLINES = {
    "ok": "running",
    "degraded": "running, but degraded",
    "stopped": "not running",
    "refused": "running, and refuses this client",
}


@command()
def status(context: CommandContext, args: Namespace) -> None:
    """Say whether the service is running, where, and what it holds. This never starts it."""
    server, home = remote_server(), Home()
    here = {"home": str(home.path), "project": context.project} | capture_state(context)
    if server:
        outbox = Outbox(home, server.url)
        state = remote_state(server) | here | {"unsent": outbox.waiting(), "unsent_because": outbox.problem()}
        context.reply(state, _remote_lines(state))
        return
    address = find_address(home)
    state = {"running": address is not None, **here}
    state |= _local_state(address) if address else {"status": "stopped", "detail": "Any other command starts it."}
    context.reply(state, _local_lines(state))
    if address and launcher.is_outdated(address):
        fix = "The next command restarts it." if address.detached else "Restart `treering serve` to use this one."
        context.terminal.warn(f"The service runs another build. {fix}")


def remote_state(server: Server) -> Json:
    """Asks a team's server for its `status` and `detail`, and for as much of its state as the token may see."""
    state: Json = {"running": False, "url": server.url}
    with closing(Session(server.url, token=server.token, timeout=_REMOTE_SECONDS)) as session:
        try:
            state |= session.get("/health") | {"running": True}
            return state if state["status"] == "starting" else state | session.get("/status")
        except Forbidden:
            return state
        except Unauthorized as error:
            return state | {"status": "refused", "detail": str(error)}
        except TreeringError as error:
            return state | {"status": "unreachable", "detail": str(error)}


def _local_state(address: Address) -> Json:
    silent = {"status": "starting", "detail": "It does not answer yet."}
    health = launcher.probe(address, "/health", _LOCAL_SECONDS) or silent
    details = launcher.probe(address, "/status", _DETAILS_SECONDS) if health["status"] != "starting" else None
    place = {"pid": address.pid, "port": address.port, "url": address.url, "version": address.version}
    return place | health | (details or {})


def _headline(subject: str, state: Json) -> str:
    return f"The {subject} is {_HEADLINES.get(state['status'], state['status'])}. {state['detail']}".rstrip()


def _local_lines(state: Json) -> Iterator[str]:
    yield _headline("service", state)
    yield from views.field("Data folder", state["home"])
    yield from views.field("Project", state["project"])
    yield from capture_lines(state)
    yield from views.field("Address", state.get("url") and f"{state['url']} (pid {state['pid']})")
    yield from views.field("Version", state.get("version"))
    yield from views.field("Back end", state.get("backend"))
    yield from views.field("Model", state.get("model"))
    if "events" in state:
        yield from views.field("Holds", views.sizes(state))
        yield from views.field("To index", views.plural(state["unindexed"], "passage") if state["unindexed"] else None)
        yield from views.field("Distiller", *distiller_lines(state.get("distiller")))
        yield from views.field("Repairs", *state["notices"])


def distiller_lines(distiller: Json | None) -> Iterator[str]:
    """Words the background distiller's state, if there is one."""
    if distiller:
        name = f"{distiller['llm']} {distiller['model']}".strip()
        spent = "; it goes on at 00:00 UTC" if 0 < distiller["daily_calls"] <= distiller["calls_today"] else ""
        calls = f"{distiller['calls_today']} of {distiller['daily_calls']} calls today"
        yield f"{name}: {calls}, {views.plural(distiller['waiting'], 'turn')} waiting{spent}"
        yield from filter(None, [distiller["problem"]])


def _remote_lines(state: Json) -> Iterator[str]:
    yield _headline("server", state)
    yield from views.field("Address", f"{state['url']} (from {URL_VARIABLE})")
    yield from views.field("Project", state["project"])
    yield from capture_lines(state)
    yield from views.field("Version", state.get("version"))
    yield from views.field("Model", state.get("model"))
    yield from views.field("Holds", views.sizes(state) if "events" in state else None)
    if state["unsent"] or state["unsent_because"]:
        unsent = views.plural(state["unsent"], "capture")
        yield from views.field("Unsent", f"{unsent}. {state['unsent_because']}".strip())
