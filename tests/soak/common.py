"""What the long-running checks share."""
import argparse
import os
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
Command = Sequence[str | Path]


@dataclass(frozen=True)
class Outcome:
    """A negative status is the signal that ended the program."""

    status: int
    stdout: bytes
    stderr: bytes

    def __str__(self) -> str:
        return f"status {self.status}, stdout {self.stdout[-200:]!r}, stderr {self.stderr[-200:]!r}"


def argument_parser(description: str | None, jobs_per_cpu: int = 1) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("cli", type=absolute, help="path of bolt-web-cli")
    parser.add_argument("--jobs", type=int, default=jobs_per_cpu * len(os.sched_getaffinity(0)))
    return parser


def absolute(path: str) -> Path:
    return Path(path).absolute()


def run(command: Command, cpu_seconds: int = 600, wall_seconds: int = 3600, cwd: Path | None = None, env: Mapping[str, str] = {}) -> Outcome:
    """Runs a command with no input or terminal, and then ends whatever it left behind. The limit that matters is on CPU
    time, so that a busy machine changes no result."""
    # A shell starts its background jobs with SIGINT ignored.
    limited = ["env", "--default-signal", "prlimit", f"--cpu={cpu_seconds}", "--core=0", "--", *command]
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        process = subprocess.Popen(limited, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, cwd=cwd, env=os.environ | dict(env), process_group=0)
        try:
            process.wait(wall_seconds)
        except subprocess.TimeoutExpired:
            pass
        try:
            os.killpg(process.pid, signal.SIGKILL)
        except ProcessLookupError:
            pass
        stdout.seek(0)
        stderr.seek(0)
        return Outcome(process.wait(), stdout.read(), stderr.read())


def must_run(command: Command, cwd: Path | None = None) -> bytes:
    outcome = run(command, cwd=cwd)
    if outcome.status != 0:
        raise RuntimeError(f"{' '.join(map(str, command))}: {outcome}")
    return outcome.stdout


def in_parallel(jobs: int, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    with ThreadPoolExecutor(jobs) as pool:
        yield from pool.map(work, items)


def offline(command: Command) -> Command:
    """The command in a network namespace that has only a loopback interface of its own. It may not set the clock, as
    CPython's tests do when they can."""
    become_root = ["--map-root-user"] if os.geteuid() else []
    script = 'PATH=$PATH:/usr/sbin ip link set lo up && exec setpriv --bounding-set=-sys_time --inh-caps=-sys_time "$@"'
    return ["unshare", *become_root, "--net", "sh", "-c", script, "sh", *command]


def is_elf(path: Path) -> bool:
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"
