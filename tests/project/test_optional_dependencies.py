"""The development environment has every extra, so nothing else notices a module that needs one."""

import subprocess
import sys

import pytest

WITHOUT_POSTGRES = """
import importlib, pkgutil, sys
from pathlib import Path

sys.modules["psycopg"] = sys.modules["psycopg_pool"] = None

import treering.service
from treering.errors import InvalidInput
from treering.service.features.admin import backups, migration
from treering.service.home import Home

for module in pkgutil.walk_packages(treering.service.__path__, "treering.service."):
    if not module.name.rpartition(".")[2].startswith(("postgres_", "store_copy")):
        importlib.import_module(module.name)

home, file = Home(sys.argv[1]), Path(sys.argv[1], "backup.zip")
home.config.write_text('database_url = "postgresql://127.0.0.1/treering"')
for command, *files in (backups.back_up, file), (backups.restore, file), (migration.to_folder,):
    try:
        command(home, *files)
    except InvalidInput as error:
        print(error.fix)
"""


@pytest.mark.slow
def test_only_a_database_needs_the_postgres_extra(tmp_path):
    done = subprocess.run([sys.executable, "-c", WITHOUT_POSTGRES, tmp_path], capture_output=True, text=True)
    assert done.stdout.count(".[postgres]") == 3, done.stderr
