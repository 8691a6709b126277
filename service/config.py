"""Settings: `config.toml` in the data folder, with `TREERING_<NAME>` in the environment taking precedence."""

from __future__ import annotations

import os
import tomllib
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from treering.embeddings.encoder import DEFAULT_MODEL
from treering.errors import InvalidInput
from treering.service.home import Home


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    model: str = DEFAULT_MODEL
    runtime: Literal["onnx", "torch"] = "onnx"


def load_config(home: Home) -> Config:
    try:
        values = tomllib.loads(home.config.read_text("utf-8-sig")) if home.config.exists() else {}
    except (OSError, ValueError) as error:
        raise InvalidInput(f"{home.config} cannot be read: {error}.", "Correct it, or remove it.") from error
    for name in Config.model_fields:
        if value := os.environ.get(f"TREERING_{name.upper()}"):
            values[name] = value
    try:
        return Config(**values)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InvalidInput(
            f"The setting `{fault['loc'][0]}` is wrong: {fault['msg']}.",
            f"Correct it in {home.config} or the environment. The settings are: {', '.join(Config.model_fields)}.",
        ) from error
