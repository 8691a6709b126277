"""People who each have a store in this process, and a real clone."""

import os
from contextlib import chdir, contextmanager
from unittest.mock import patch

from support.api import Api
from support.in_process import run
from support.processes import git
from treering.service.base.project_name import current_project, keep_project


class Teammate(Api):
    def __init__(self, service, name, folder):
        super().__init__(service.app, service.http)
        self.name, self.folder = name, folder
        with self.at_work():
            self.project = current_project()
            keep_project()  # as a first write from the folder would

    @contextmanager
    def at_work(self):
        with patch.dict(os.environ, {"TREERING_HOME": str(self.app.home.path)}), chdir(self.folder):
            yield

    def run(self, *words):
        with self.at_work():
            return run(self, *words)

    def git(self, *words):
        git(self.folder, *words)

    def share(self):
        done = self.run("sync")
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--author", f"{self.name} <dev@example.com>", "--message", "Share memory")
        return done

    def pull(self, other, branch="main"):
        self.git("pull", "--no-rebase", "--no-edit", other.folder, branch)

    def pack(self, task="anything"):
        return self.run("recall", task).out

    def files(self):
        return {path.name: path.read_text() for path in self.folder.glob(".treering/*/*")}
