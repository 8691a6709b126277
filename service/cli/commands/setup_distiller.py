"""The part of `setup` that offers an agent as the background distiller, and switches it on or off."""

from __future__ import annotations

import os
import shutil
from argparse import Namespace
from collections.abc import Sequence

from treering.errors import InvalidInput, NotFound
from treering.service.base.home import Home
from treering.service.base.limits import LLM_CONTEXT_TOKENS, LLM_DAILY_CALLS
from treering.service.base.server_url import remote_url
from treering.service.cli.command import CommandContext, UsageError
from treering.service.cli.commands.setup_settings import save_settings, saved_settings
from treering.service.client.transport import Json
from treering.service.hooks.agent_logins import DISTILLERS, Login, find_login
from treering.service.hooks.agents import adapter_of

_VARIABLE = "TREERING_LLM"
_OFF = "off"


def requested(args: Namespace, agents: Sequence[str]) -> str | None:
    """Returns the agent or the `off` that the flags ask for, or None. It raises before anything has been changed."""
    name = args.distiller if args.distiller is None else args.distiller.lower()
    if name in (None, _OFF):
        if args.distiller_model:
            raise UsageError(
                "--distiller-model needs --distiller.", "For example: --distiller claude --distiller-model haiku"
            )
        return _OFF if name else None
    if args.remove:
        raise UsageError("--distiller does not go with --remove.", "To switch it off, use --no-distiller.")
    if url := remote_url():
        raise UsageError(f"Your sessions are distilled on {url}.", "Its owner can set `llm` there.")
    if name and name not in DISTILLERS:
        raise UsageError(f"{name[:80]!r} cannot be the distiller.", f"Choose from {', '.join(DISTILLERS)}.")
    if name and not shutil.which(name):
        raise NotFound(f"`{name}` is not on the PATH.", "Install it and log in, and run this again.")
    if name:
        return str(name)
    if not (login := _first_login(agents)):
        raise NotFound(
            "No agent seems to be logged in.", f"Log in, or name one of {', '.join(DISTILLERS)} after --distiller."
        )
    return login.agent


def choose(context: CommandContext, args: Namespace, agents: Sequence[str], wanted: str | None) -> Json:
    """Settles the distiller: by the flags, else by the setting, else by asking at a terminal. No answer is a no."""
    home, terminal = Home(), context.terminal
    try:
        config = saved_settings(home)
    except InvalidInput:
        if wanted:
            raise
        return {"llm": None, "offer": None}  # starting the service reports it
    offer, saved = None, config.get("llm")
    if args.remove:
        wanted = wanted or (_OFF if saved in agents else None)
    elif not (wanted or saved or os.environ.get(_VARIABLE) or remote_url()) and (login := _first_login(agents)):
        offer = {"agent": login.agent, "cost": _cost(login, config)}
        if terminal.can_ask() and not (args.dry_run or terminal.as_json):
            question = f"{offer['cost']}\nLet {adapter_of(login.agent).title} distil your sessions in the background?"
            wanted = login.agent if terminal.confirm(question) else _OFF
        else:
            terminal.hint(f"{offer['cost']} To switch that on: `treering setup --distiller {login.agent}`.")
    if wanted:
        if not args.dry_run:
            save_settings(home, _settings(wanted, saved, args.distiller_model))
        _report(context, wanted, config, dry_run=args.dry_run, cost_shown=bool(offer))
    return {"llm": wanted or os.environ.get(_VARIABLE) or saved or _OFF, "offer": offer}


def _first_login(agents: Sequence[str]) -> Login | None:
    """Offers only an agent that is being set up, since its provider sees those sessions anyway."""
    return next(filter(None, (find_login(agent) for agent in DISTILLERS if agent in agents)), None)


def _cost(login: Login, config: Json) -> str:
    title = adapter_of(login.agent).title
    calls, tokens = (
        os.environ.get(f"TREERING_{name.upper()}") or config.get(name, default)
        for name, default in (("llm_daily_calls", LLM_DAILY_CALLS), ("llm_context_tokens", LLM_CONTEXT_TOKENS))
    )
    payer = f"are billed to {login.key_variable}" if login.key_variable else "count against its plan or API key"
    return (
        f"{title} can read your sessions in the background, to keep what the built-in distiller misses and to tidy the "
        f"memories. It would be sent the turns of all your agents and related memories, with secrets removed, in at "
        f"most {calls} calls a day of up to {tokens} tokens each. They {payer}."
    )


def _settings(wanted: str, saved: object, model: str | None) -> dict[str, bool | str | None]:
    if wanted == _OFF:
        return {"llm": _OFF}
    program = os.path.abspath(shutil.which(wanted) or wanted)
    settings: dict[str, bool | str | None] = {"llm": wanted, "llm_program": program}
    # Another LLM's model would mean nothing to this one.
    return settings | ({"llm_model": model or None} if model is not None or saved != wanted else {})


def _report(context: CommandContext, wanted: str, config: Json, *, dry_run: bool, cost_shown: bool) -> None:
    terminal, verb = context.terminal, "would be" if dry_run else "is"
    if wanted == _OFF:
        lines = [f"The background distiller {verb} off. `treering setup --distiller` switches it on."]
    else:
        login = find_login(wanted)
        lines = [] if cost_shown else [_cost(login or Login(wanted, ""), config)]
        lines.append(
            f"{adapter_of(wanted).title} {verb} the background distiller. `treering status` counts its calls, and "
            "`treering setup --no-distiller` switches it off."
        )
        if not login:
            terminal.warn(
                f"{adapter_of(wanted).title} shows no sign of a login. If its calls fail, `treering status` says why."
            )
    if not terminal.as_json:
        terminal.lines(lines)
    if os.environ.get(_VARIABLE, "") not in ("", wanted):
        terminal.warn(f"{_VARIABLE} is set and takes precedence. Unset it, and run `treering stop`.")
