"""`treering serve` as a process of its own, forked from one that has loaded the modules, the model and the tokenizer.

Loading those is most of a start. A test of the start itself lets a command start the service, as a user's does.
"""

import multiprocessing
import os
import subprocess
import sys
from multiprocessing import forkserver
from pathlib import Path
from threading import Lock
from unittest.mock import patch

from treering.service.cli.main import main

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["support.service_template"])
_starting = Lock()


class ForkedService:
    """Has the methods of `subprocess.Popen` that a service's owner needs."""

    def __init__(self, options, environment, log):
        self._process = _CONTEXT.Process(target=_serve, args=[options, dict(environment), str(log)])
        with _starting:
            with patch.dict(os.environ, PYTHONPATH=str(Path(__file__).parents[1])):
                forkserver.ensure_running()
            self._process.start()
        self.pid, self.terminate, self.kill = self._process.pid, self._process.terminate, self._process.kill

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired("treering serve", timeout)
        return self.returncode


def _serve(options, environment, log):
    os.environ.clear()
    os.environ.update(environment)
    with open(log, "ab") as file:
        for stream in sys.stdout, sys.stderr:
            os.dup2(file.fileno(), stream.fileno())
    sys.exit(main(["serve", *options]))
