"""`treering migrate`: copies the store whole, and only then points the data folder at it."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

import tomlkit
from pydantic import BaseModel, ValidationError

from treering.atomic import replace_file
from treering.errors import InvalidInput, StorageError
from treering.graph.embedded.high_water_mark import mark_path
from treering.service.base.config import Config, load_config
from treering.service.base.home import FORGETTING, Home
from treering.service.base.text_files import decode
from treering.service.features.admin import store_swap
from treering.service.features.admin.journal_scan import is_whole, torn_fragments
from treering.service.features.admin.store_swap import StopService
from treering.service.store.backends import check_postgres_extra

_VARIABLE = "TREERING_DATABASE_URL"
# Hooks and `compress` keep files of their own in the other side folders, whatever the back end.
_SERVICE_ONLY = ("sessions", "sync", "tokens", FORGETTING)


class MigrationSummary(BaseModel):
    """What was moved from where to where, as the command reports it."""

    records: int
    source: str
    target: str
    aside: str | None = None
    warnings: list[str] = []


def to_database(home: Home, url: str | None = None, stop_service: StopService | None = None) -> MigrationSummary:
    """Moves the folder's store to a database, by default the one in the settings, and sets the old files aside."""
    configured = load_config(home).database_url
    target = _database(url or configured)
    from treering.service.features.admin import store_copy

    with _offline(home, stop_service):
        records = store_copy.to_database(home, target.database_url)
        warnings = _set_database(home, target.database_url) if target.database_url != configured else []
        kept = store_swap.new_aside_folder(home, "migrated")
        warnings += (
            f"A damaged record was left out, so that write is lost. What remains of it is in {kept / path.name}."
            for path in torn_fragments(home)
            if is_whole(path.read_bytes())
        )
        # The journal's fragments go too: without it, `forget` reaches them only there.
        for path in (home.journal, *torn_fragments(home), *(home.path / name for name in _SERVICE_ONLY)):
            if path.exists():
                shutil.move(path, kept)
        for path in home.kuzu, home.lance, home.sqlite, mark_path(home.journal):
            store_swap.remove(path)
    return MigrationSummary(
        records=records, source=str(home.path), target=target.backend, aside=str(kept), warnings=warnings
    )


def to_folder(home: Home, url: str | None = None, stop_service: StopService | None = None) -> MigrationSummary:
    """Copies a database, by default the one in the settings, into the folder. The database is left as it is."""
    configured = load_config(home).database_url
    source = _database(url or configured)
    from treering.service.features.admin import store_copy

    with _offline(home, stop_service):
        records = store_copy.to_folder(source.database_url, home)
        warnings = _set_database(home, "")
    warnings.append(f"{source.backend} still holds the store. What its nodes write from now on does not arrive here.")
    return MigrationSummary(records=records, source=source.backend, target=str(home.path), warnings=warnings)


def _database(url: str) -> Config:
    try:
        config = Config(database_url=url)
    except ValidationError as error:
        raise InvalidInput(f"That is no database URL: {error.errors()[0]['ctx']['error']}.") from None
    if not config.database_url:
        raise InvalidInput("No database is named.", f"Give its URL, or set {_VARIABLE}.")
    check_postgres_extra()
    return config


@contextmanager
def _offline(home: Home, stop_service: StopService | None) -> Iterator[None]:
    try:
        with store_swap.staging(home), store_swap.exclusive_access(home, stop_service):
            yield
    except OSError as error:
        raise StorageError(f"{error.filename or home.path} cannot be used: {error.strerror}.") from None


def _set_database(home: Home, url: str) -> list[str]:
    """Sets or removes `database_url` in `config.toml`, and returns any warning.

    The rest of the file stays as it was written. It becomes private, since the URL may hold a password.
    """
    text = decode(home.config.read_bytes(), str(home.config)).text if home.config.exists() else ""
    settings = tomlkit.parse(text)
    if settings.get("database_url", "") != url:
        settings.pop("database_url", None)
        settings.update({"database_url": url} if url else {})
        try:
            replace_file(home.config.resolve(), tomlkit.dumps(settings).encode())
        except OSError as error:
            raise StorageError(
                f"The store is copied, but {home.config} cannot be written: {error.strerror}.",
                f"{'Set' if url else 'Remove'} `database_url` there yourself, or the old store stays in use.",
            ) from None
    if os.environ.get(_VARIABLE, "") not in ("", url or "off"):
        return [f"{_VARIABLE} is set, and overrides {home.config}. Unset it before the next command."]
    return []
