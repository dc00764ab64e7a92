"""Commands in processes of their own, for tests that kill them or run two at once.

Each is forked from a server that has imported the libraries, which takes longer than most commands do.
"""

import multiprocessing
import os
import signal
import sys
from pathlib import Path

import aghe
from aghe.cli.main import main

SOURCE = str(Path(aghe.__file__).parent)

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["aghe.project", "numba", "sklearn.svm", "transformers.modeling_utils", "xgboost"])


def start(*arguments, dies_at_write=None):
    """Start `aghe` in the current folder and environment. It may be killed just before its nth change to a file."""
    process = _context.Process(target=_run, args=(arguments, dict(os.environ), dies_at_write))
    process.start()
    return process


def status_of(process):
    process.join()
    return process.exitcode


def _run(arguments, environment, dies_at_write):
    os.environ.clear()
    os.environ.update(environment)
    sys.argv[1:] = arguments
    if dies_at_write:
        _die_at(dies_at_write)
    main()


def _die_at(write):
    left = iter(range(write - 1, -1, -1))

    def count(event, arguments):
        creates = event == "open" and arguments[2] & os.O_CREAT
        if not creates and event not in ("os.rename", "os.remove", "shutil.rmtree"):
            return
        is_compiled_code = str(arguments[0]).startswith((sys.prefix, SOURCE))
        if not is_compiled_code and not next(left):
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(count)
