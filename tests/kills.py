"""Killing a command at a write, without a second process.

The folder is copied just before that write, and the copy then takes its place. No `finally` has run in it.
"""

import os
import shutil
import sys
from pathlib import Path

_watchers = []


def _audit(event, arguments):
    if _watchers and (
        event in ("os.rename", "os.remove", "os.mkdir") or (event == "open" and arguments[2] & os.O_CREAT)
    ):
        _watchers[0]()


sys.addaudithook(_audit)


def killed_at(write, command):
    """Run `command` in the current folder. Returns whether it made as many writes as that, and so was killed."""
    folder = Path.cwd()
    copy = folder.with_name(f"{folder.name}.killed")
    writes = iter(range(write - 1, -1, -1))

    def watch():
        if not next(writes):
            _watchers.clear()
            shutil.copytree(folder, copy)

    _watchers.append(watch)
    try:
        command()
    finally:
        _watchers.clear()
    if not copy.exists():
        return False
    os.chdir(folder.parent)
    shutil.rmtree(folder)
    copy.rename(folder)
    os.chdir(folder)
    return True
