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

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError, field_validator, model_validator

from treering.embeddings.encoder import DEFAULT_MODEL
from treering.errors import InvalidInput
from treering.service import limits
from treering.service.client.decoding import decode
from treering.service.fields import Lower
from treering.service.home import Home

Share = Annotated[float, Field(ge=0, le=1)]
Seconds = Annotated[int, Field(ge=0, le=3600)]

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_SERVER = r"(?:\[[0-9A-Fa-f:.]+\]|[\w.%-]*)(?::\d{1,5})?"
_DATABASE_URL = re.compile(rf"postgres(?:ql)?://(?:[^@/]*@)?(?P<place>{_SERVER}(?:,{_SERVER})*(?:/[^@?]*)?)(?:\?.*)?")
# libpq would refuse these too, but it quotes the part that holds them.
_UNESCAPED = re.compile(r"\s|%(?![0-9A-Fa-f]{2})|%00")


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    model: str = DEFAULT_MODEL
    runtime: Literal["onnx", "torch"] = "onnx"
    database_url: Annotated[str, Field(repr=False)] = ""
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 0
    # For a proxy in front of the loopback. On any other address tokens are always required.
    require_tokens: bool = False
    rate_limit: NonNegativeInt = limits.TOKEN_RATE
    log_format: Annotated[Literal["text", "json"], Lower] = "text"
    log_level: Annotated[Literal["debug", "info", "warning", "error"], Lower] = "info"
    log_requests: bool | None = None
    shutdown_notice: Seconds = 0
    shutdown_timeout: Seconds = limits.DRAIN_SECONDS
    new_confidence: Share = 0.7
    hit_gain: Share = 0.03
    use_gain: Share = 0.08
    confirmed_confidence: Share = 0.95
    decay_p1: Share = 0.004
    decay_p2: Share = 0.008
    hits_count_for_days: NonNegativeInt = 365
    spare_wanted_days: NonNegativeInt = 90
    spare_confirmed_days: NonNegativeInt = 730
    absence_days: NonNegativeInt = 30
    absence_floor: Share = 0.4
    llm: Literal["off", "openai", "anthropic", "claude", "codex", "pi", "gemini", "command"] = "off"
    llm_model: str = ""
    llm_url: str = ""
    # The name of a variable and not the key, so that no file in the data folder holds one.
    llm_key_env: Annotated[str, Field(pattern=r"^[A-Z_][A-Z0-9_]*$")] = "TREERING_LLM_KEY"
    llm_command: tuple[str, ...] = ()
    llm_timeout: Annotated[float, Field(gt=0, le=3600)] = 60.0
    llm_next: bool = False

    @property
    def needs_tokens(self) -> bool:
        return self.require_tokens or not self.on_loopback

    @property
    def on_loopback(self) -> bool:
        return self.host in _LOOPBACK

    @property
    def backend(self) -> str:
        """Where the store lies, in words that may be shown: without the database's user, password or options."""
        found = _DATABASE_URL.fullmatch(self.database_url)
        return f"PostgreSQL {found['place']}".strip() if found else "Kùzu and LanceDB"

    @field_validator("database_url")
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
    """What `config.toml` says, unchecked and without the environment."""
    return tomllib.loads(decode(home.config.read_bytes(), str(home.config)).text) if home.config.exists() else {}


def load_config(home: Home) -> Config:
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
        said = "there is no such setting" if fault["type"] == "extra_forbidden" else fault["msg"]
        # Pydantic's own error repeats the value, which may be a key put in the wrong place.
        raise InvalidInput(
            f"The setting `{(fault['loc'] or ['llm'])[0]}` is wrong: {said.removeprefix('Value error, ')}.",
            f"Correct it in {home.config} or the environment. The settings are: {', '.join(Config.model_fields)}.",
        ) from None
