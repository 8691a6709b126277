"""Settings: `config.toml` in the data folder, with `TREERING_<NAME>` in the environment taking precedence."""

from __future__ import annotations

import os
import shlex
import tomllib
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError, field_validator, model_validator

from treering.embeddings.encoder import DEFAULT_MODEL
from treering.errors import InvalidInput
from treering.service.home import Home

Share = Annotated[float, Field(ge=0, le=1)]


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    model: str = DEFAULT_MODEL
    runtime: Literal["onnx", "torch"] = "onnx"
    database_url: Annotated[str, Field(repr=False)] = ""
    host: str = "127.0.0.1"
    # For a proxy in front of the loopback. On any other address tokens are always required.
    require_tokens: bool = False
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
        return self.require_tokens or self.host not in ("127.0.0.1", "localhost", "::1")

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


def load_config(home: Home) -> Config:
    try:
        values = tomllib.loads(home.config.read_text("utf-8-sig")) if home.config.exists() else {}
    except (OSError, ValueError) as error:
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
        # Pydantic's own error repeats the value, which may be a key put in the wrong place.
        raise InvalidInput(
            f"The setting `{(fault['loc'] or ['llm'])[0]}` is wrong: {fault['msg'].removeprefix('Value error, ')}.",
            f"Correct it in {home.config} or the environment. The settings are: {', '.join(Config.model_fields)}.",
        ) from None
