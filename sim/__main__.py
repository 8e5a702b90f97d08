"""python -m sim BENCH [OPTION=VALUE...] [-- COMMAND...]

Start a virtual bench, run the command with MGRC_BENCH set to its bench file, and stop the bench.
With no command, print the bench file's path and wait.

A bench is a module or package here with `serve(folder, **options)`, a context manager that yields
the bench file.
"""

import importlib
import inspect
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from mgrc_hw.errors import BadInput, MgrcError
from sim.options import one_of

BENCHES = ("mcu", "pico", "daq", "visa")


def main(arguments: list[str]) -> int:
    split = arguments.index("--") if "--" in arguments else len(arguments)
    own, command = arguments[:split], arguments[split + 1 :]
    if not own or own[0] not in BENCHES or not all("=" in option for option in own[1:]):
        usage = f"python -m sim {'|'.join(BENCHES)} [OPTION=VALUE...] [-- COMMAND...]"
        raise BadInput(f"Usage: {usage}")
    serve = importlib.import_module(f"sim.{own[0]}").serve
    options = dict(option.split("=", 1) for option in own[1:])
    known = list(inspect.signature(serve).parameters)[1:]
    for name in options:
        one_of("option", name, known)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as folder, serve(Path(folder), **options) as bench:
        if command:
            return _run(command, bench)
        print(bench, flush=True)
        with suppress(KeyboardInterrupt):
            while True:  # On Windows, Ctrl-C ends a sleep but no other wait.
                time.sleep(60)
        return 0


def _run(command: list[str], bench: Path) -> int:
    # This interpreter's scripts come first, so `mgrc` is found without activating its environment.
    own = [str(Path(sys.executable).parent), sysconfig.get_path("scripts")]
    path = os.pathsep.join([*own, os.environ.get("PATH", "")])
    # Windows would look for the program on this process's path, and not on the child's.
    command = [shutil.which(command[0], path=path) or command[0], *command[1:]]
    try:
        child = subprocess.Popen(command, env=os.environ | {"MGRC_BENCH": str(bench), "PATH": path})
    except OSError as error:
        raise BadInput(f"Could not run {command[0]}: {error.strerror}.") from error
    # The bench must outlive the command, which still has to park it. The terminal's keys
    # reach the command by themselves.
    for name in ("SIGINT", "SIGQUIT", "SIGTSTP"):
        signal.signal(getattr(signal, name, signal.SIGINT), signal.SIG_IGN)
    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, signal.SIGTERM)
        signal.signal(number, lambda number, frame: os.kill(child.pid, number))
    if sys.platform != "win32":
        while os.WIFSTOPPED(state := os.waitpid(child.pid, os.WUNTRACED)[1]):
            signal.raise_signal(signal.SIGSTOP)  # The shell waits for this process to stop too.
        child.returncode = os.waitstatus_to_exitcode(state)
    status = child.wait()
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except MgrcError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)
