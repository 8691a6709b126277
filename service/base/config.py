"""Settings: `config.toml` in the data folder, with `TREERING_<NAME>` in the environment taking precedence."""

from __future__ import annotations

import ipaddress
import os
import re
import shlex
import tomllib
from contextlib import suppress
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    ValidationError,
    field_validator,
    model_validator,
)

from treering.embeddings.encoder import DEFAULT_MODEL
from treering.errors import InvalidInput
from treering.service.base import limits
from treering.service.base.home import Home
from treering.service.base.server_url import LOOPBACK
from treering.service.base.text_files import decode

Lower = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Share = Annotated[float, Field(ge=0, le=1)]
Seconds = Annotated[int, Field(ge=0, le=3600)]

_SERVER = r"(?:\[[0-9A-Fa-f:.]+\]|[\w.%-]*)(?::\d{1,5})?"
_DATABASE_URL = re.compile(rf"postgres(?:ql)?://(?:[^@/]*@)?(?P<place>{_SERVER}(?:,{_SERVER})*(?:/[^@?]*)?)(?:\?.*)?")
# libpq would refuse these too, but it quotes the part that holds them.
_UNESCAPED = re.compile(r"\s|%(?![0-9A-Fa-f]{2})|%00")


class Config(BaseModel):
    """Every setting. The docstring under each is its entry in the manual's generated reference."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    model: str = DEFAULT_MODEL
    """The embedding model: a Hugging Face name or a folder (absolute, or from `~`)."""
    runtime: Literal["onnx", "torch"] = "onnx"
    """`onnx` runs an int8 export of the embedding model; `torch` runs it at full precision."""
    database_url: Annotated[str, Field(repr=False)] = ""
    """Keeps the store in PostgreSQL: `postgresql://USER:PASSWORD@HOST:5432/DATABASE`. `off` means none."""
    replica_url: Annotated[str, Field(repr=False)] = ""
    """A streaming replica of that database, which takes this node's reads of records while it is up to date."""
    host: str = "127.0.0.1"
    """Where `treering serve` listens; off the loopback it needs tokens. A background service stays on 127.0.0.1."""
    port: Annotated[int, Field(ge=0, le=65535)] = 0
    """The service's port. With 0 it takes a free one at its first start, and keeps that."""
    require_tokens: bool = False
    """Asks for tokens on the loopback too, as behind a proxy. On any other address they are always required."""
    rate_limit: NonNegativeInt = limits.TOKEN_RATE
    """Requests a second for each token on each node; 0 means no limit."""
    log_format: Annotated[Literal["text", "json"], Lower] = "text"
    """`text`, or `json` for one object a line."""
    log_level: Annotated[Literal["debug", "info", "warning", "error"], Lower] = "info"
    """`debug`, `info`, `warning` or `error`."""
    log_requests: bool | None = None
    """Logs a line for each request. Unset, it is on where tokens are required."""
    shutdown_notice: Seconds = 0
    """Seconds for which a stopping service still answers, with `/ready` at 503."""
    shutdown_timeout: Seconds = limits.DRAIN_SECONDS
    """Seconds that it then waits for requests in flight."""
    import_repositories: bool = False
    """Imports each git repository's documents and history at the first session in it. `treering setup` asks."""
    pull_shared: bool = True
    """Reads a repository's `.treering/` before a prompt, recall or search there. Off, only `treering sync` does."""
    activity_days: Annotated[int, Field(ge=0, le=3650)] = 30
    """How long `treering activity` keeps what each session was shown; 0 logs nothing."""
    new_confidence: Share = 0.7
    """The confidence of a memory when it is stored."""
    hit_gain: Share = 0.03
    """Added, once a day at most, to the five best relevant hits and to a pack's direct decisions."""
    use_gain: Share = 0.08
    """Added when a memory is reported as used, or is stated again."""
    confirmed_confidence: Share = 0.95
    """The confidence that `treering confirm` gives."""
    decay_p1: Share = 0.004
    """What a P1 memory loses each day, in UTC. P0 memories lose nothing."""
    decay_p2: Share = 0.008
    """What a P2 memory loses each day."""
    hits_count_for_days: NonNegativeInt = 365
    """Hits add confidence for this long after a memory was stored, used or confirmed."""
    spare_wanted_days: NonNegativeInt = 90
    """A memory is not archived for this long after a hit or a use."""
    spare_confirmed_days: NonNegativeInt = 730
    """A confirmed memory is not archived for this long after its last use."""
    absence_days: NonNegativeInt = 30
    """A gap in a project's use counts as at most this many days of decay."""
    absence_floor: Share = 0.4
    """The decay of such a gap, past its first three days, takes no memory below this confidence."""
    private_projects: tuple[str, ...] = ()
    """Projects that neither give lessons to others nor get theirs: names or patterns such as `client-*`, or `*`."""
    excluded_folders: tuple[str, ...] = ()
    """Folders in which no session is captured: paths or patterns such as `~/clients/*`. `treering exclude` sets it."""
    llm: Literal["off", "openai", "anthropic", "claude", "codex", "pi", "gemini", "command"] = "off"
    """An API (`openai`, `anthropic`), an installed agent (`claude`, `codex`, `pi`, `gemini`), `command` or `off`."""
    llm_model: str = ""
    """The LLM's name; required for `openai` and `anthropic`."""
    llm_url: str = ""
    """The API's base address, such as `http://127.0.0.1:11434/v1`; by default the provider's."""
    llm_key_env: Annotated[str, Field(pattern=r"^[A-Z_][A-Z0-9_]*$")] = "TREERING_LLM_KEY"
    """The name of the variable that holds the API key, so that no file in the data folder holds one."""
    llm_command: tuple[str, ...] = ()
    """For `command`: what reads the prompt on stdin, as a list or a string that is split as a shell would."""
    llm_program: str = ""
    """Where the agent's program is, in case the service's PATH lacks it. `treering setup` sets it."""
    llm_timeout: Annotated[float, Field(gt=0, le=3600)] = 180.0
    """Seconds for one call to the LLM."""
    llm_daily_calls: NonNegativeInt = limits.LLM_DAILY_CALLS
    """The most calls that the background distiller makes in a day, in UTC."""
    llm_quiet_seconds: Seconds = 30
    """How long a project must have had no new turn before the LLM gets a batch."""
    llm_context_tokens: Annotated[int, Field(ge=limits.LEAST_LLM_CONTEXT_TOKENS, le=1_000_000)] | None = None
    """The context that a call must fit. Unset, it is 4,000 for an `http://` address, such as Ollama's, else 16,000."""
    llm_next: bool = False
    """Lets the LLM rank the ready events for `next`."""

    @property
    def needs_tokens(self) -> bool:
        """Whether every request must carry a token."""
        return self.require_tokens or not self.on_loopback

    @property
    def on_loopback(self) -> bool:
        """Whether only this machine can reach the service."""
        return self.host in LOOPBACK

    @property
    def backend(self) -> str:
        """Where the store lies, in words that may be shown: without the database's user, password or options."""
        found = _DATABASE_URL.fullmatch(self.database_url)
        return f"PostgreSQL {found['place']}".strip() if found else "Kùzu and LanceDB"

    @field_validator("database_url", "replica_url")
    @classmethod
    def _database(cls, url: str) -> str:
        url = url.strip()
        # An empty variable counts as unset, so the environment needs a word to undo the file's setting.
        if url in ("", "off"):
            return ""
        if _UNESCAPED.search(url) or not _DATABASE_URL.fullmatch(url):
            raise ValueError(
                "write it like postgresql://USER:PASSWORD@HOST:5432/DATABASE, "
                "with any @, /, % or space in the password as %40, %2F, %25 or %20"
            )
        return url

    @field_validator("host")
    @classmethod
    def _bare_host(cls, host: str) -> str:
        host = host.strip().lower().removeprefix("[").removesuffix("]")
        with suppress(ValueError):
            return str(ipaddress.ip_address(host))
        if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,252}", host):
            raise ValueError("give an address of this machine without a port, such as 127.0.0.1, or 0.0.0.0 for all")
        return host

    @field_validator("llm_command", mode="before")
    @classmethod
    def _split(cls, command: Any) -> Any:
        return shlex.split(command) if isinstance(command, str) else command

    @field_validator("private_projects", "excluded_folders", mode="before")
    @classmethod
    def _names(cls, names: Any) -> Any:
        return [name.strip() for name in names.split(",") if name.strip()] if isinstance(names, str) else names

    @field_validator("llm_url")
    @classmethod
    def _plain_address(cls, url: str) -> str:
        parts = urlsplit(url)
        if url and (parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc):
            raise ValueError("write it like http://127.0.0.1:11434/v1, without a user or a password")
        return url

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.llm in ("openai", "anthropic") and not self.llm_model:
            raise ValueError(f"{self.llm!r} needs `llm_model` too")
        if self.llm == "command" and not self.llm_command:
            raise ValueError("'command' needs `llm_command` too")
        return self


def file_settings(home: Home) -> dict[str, Any]:
    """Reads `config.toml` as it is, unchecked and without the environment."""
    return tomllib.loads(decode(home.config.read_bytes(), str(home.config)).text) if home.config.exists() else {}


def load_config(home: Home) -> Config:
    """Reads and checks the settings. A wrong one raises `InvalidInput`, which names it but not its value."""
    try:
        values = file_settings(home)
    except (OSError, ValueError, RecursionError) as error:
        raise InvalidInput(f"{home.config} cannot be read: {error}.", "Correct it, or remove it.") from error
    if values.keys() & {"llm_key", "llm_api_key"}:
        raise InvalidInput(
            f"{home.config} holds a key, which belongs in the environment as TREERING_LLM_KEY.",
            "Move it there, or name the variable that has it in `llm_key_env`.",
        )
    for name in Config.model_fields:
        if value := os.environ.get(f"TREERING_{name.upper()}"):
            values[name] = value
    try:
        return Config(**values)
    except ValidationError as error:
        fault = error.errors()[0]
        reason = "there is no such setting" if fault["type"] == "extra_forbidden" else fault["msg"]
        # Pydantic's own error repeats the value, which may be a key put in the wrong place.
        raise InvalidInput(
            f"The setting `{(fault['loc'] or ['llm'])[0]}` is wrong: {reason.removeprefix('Value error, ')}.",
            f"Correct it in {home.config} or the environment. The settings are: {', '.join(Config.model_fields)}.",
        ) from None
