"""Reads and saves the answers that `setup` keeps in `config.toml`."""

from __future__ import annotations

import tomllib
from collections.abc import Mapping
from typing import Any

import tomlkit

from treering.errors import InvalidInput
from treering.service.base.home import Home, create_data_folder
from treering.service.base.text_files import decode
from treering.service.hooks.settings_file import plan_change


def saved_settings(home: Home) -> dict[str, Any]:
    """Reads the file unchecked, since `load_config` would load the embeddings' libraries."""
    try:
        return tomllib.loads(decode(home.config.read_bytes(), str(home.config)).text) if home.config.exists() else {}
    except (OSError, ValueError, RecursionError) as error:
        raise InvalidInput(f"{home.config} cannot be read: {error}.", "Correct it, or remove it.") from None


def save_settings(home: Home, values: Mapping[str, object]) -> None:
    """Sets these settings and removes those that are None. The rest of the file stays as it is."""

    def rewrite(text: str) -> tuple[str, bool]:
        settings = tomlkit.parse(text)
        for name, value in values.items():
            if value is None:
                settings.pop(name, None)
            else:
                settings[name] = value
        return tomlkit.dumps(settings), False

    create_data_folder(home)
    if change := plan_change(home.config, rewrite, ours=True):
        change.apply()
