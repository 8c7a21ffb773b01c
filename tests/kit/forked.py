"""Starts the real command as a fork of a process that has made the worker's imports.

The tests start a hundred workers and fifty other verbs, and those imports are most of what each costs.
"""

import multiprocessing
import os
import runpy
import subprocess
import sys
from pathlib import Path

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["pytest", "stopout.cli", "stream.serving", "stream.worker"])


class Forked:
    """It takes `python -m MODULE ARGUMENTS`, and offers what the tests use of a Popen."""

    def __init__(self, command, out, err, env):
        _python, _m, module, *arguments = self._command = command
        self._child = _forks.Process(target=_run, args=(module, arguments, out, err, env))
        self._child.start()
        self.pid = self._child.pid

    def poll(self):
        return self._child.exitcode

    def wait(self, seconds):
        self._child.join(seconds)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self._command, seconds)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)


def _run(module, arguments, out, err, environment):
    for stream, path in ((sys.stdout, out), (sys.stderr, err)):
        with Path(path).open("ab") as file:
            os.dup2(file.fileno(), stream.fileno())
    os.environ.clear()
    os.environ.update(environment)
    sys.argv[1:] = arguments
    runpy.run_module(module, run_name="__main__")
