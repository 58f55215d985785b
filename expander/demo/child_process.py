"""Run a child process that exits with its parent, even if the parent receives SIGKILL."""

import os
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

_STOP_TIMEOUT_SECONDS = 30
# Start a watchdog subshell, then exec the command. The watchdog terminates the process group on EOF
# from stdin, which is a pipe from the parent.
_WATCHDOG_SCRIPT = 'exec 3<&0; (read -r _ <&3; kill 0) & exec "$@" </dev/null 3<&-'


@contextmanager
def run_child_process(
    command: Sequence[str | Path], **popen_options: Any
) -> Iterator[subprocess.Popen[bytes]]:
    """Run `command` in a new session and terminate it on exit. `popen_options` are passed to `Popen`."""
    shell_command = ["/bin/sh", "-c", _WATCHDOG_SCRIPT, "sh", *command]
    with subprocess.Popen(
        shell_command, stdin=subprocess.PIPE, start_new_session=True, **popen_options
    ) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(_STOP_TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
