"""The notebook's side of the worker process."""

import contextlib
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Iterator

from explorer.errors import ExplorerError
from explorer.gpu.protocol import Failure, Gpu, Job, Measurement, Results, Step

TIMEOUT_VARIABLE = "CUBIN_EXPLORER_TIMEOUT"
_DEFAULT_TIMEOUT_S = 30.0
_START_UP_TIMEOUT_S = 120.0

# The worker must import this very copy of the package, even from a folder on `sys.path` alone.
_WORKER = "import sys; sys.path[:] = sys.argv[1:]; from explorer.gpu.worker import main; main()"


class NoGpuError(ExplorerError):
    """No GPU can run the kernels. The message is a clause that says why."""


class Worker:
    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        self._process = process
        self._replies: queue.Queue[object] = queue.Queue()
        threading.Thread(target=self._listen, daemon=True).start()

    def gpu(self) -> Gpu:
        """Wait for the worker to start. Call this once, before `measure`."""
        reply = self._next(_START_UP_TIMEOUT_S)
        if isinstance(reply, Failure):
            raise NoGpuError(reply.message)
        assert isinstance(reply, Gpu)
        return reply

    def measure(self, job: Job) -> tuple[Measurement, ...]:
        assert self._process.stdin
        step_timeout = _step_timeout()
        with contextlib.suppress(BrokenPipeError):  # `_next` reports the worker's end
            pickle.dump(job, self._process.stdin)
            self._process.stdin.flush()
        step = Step("Setting up the arguments", "Check that they fit in the GPU's memory.")
        timeout = _START_UP_TIMEOUT_S
        while True:
            match self._next(timeout):
                case Step() as step:
                    timeout = step_timeout
                case Results(measurements):
                    return measurements
                case Failure(message):
                    raise ExplorerError(f"{step.what} on the GPU failed: {message}. {step.advice}")

    def _next(self, timeout: float) -> object:
        try:
            return self._replies.get(timeout=timeout)
        except queue.Empty:
            return Failure(f"it hung for {timeout:g} s ({TIMEOUT_VARIABLE} sets a kernel's limit)")

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as replies, contextlib.suppress(EOFError, pickle.PickleError):
            while True:
                self._replies.put(pickle.load(replies))
        self._replies.put(Failure(f"the worker process ended with status {self._process.wait()}"))


@contextlib.contextmanager
def started_worker() -> Iterator[Worker]:
    process = subprocess.Popen(
        [sys.executable, "-c", _WORKER, *map(str, sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )
    try:
        yield Worker(process)
    finally:
        process.kill()
        process.wait()
        assert process.stdin
        with contextlib.suppress(BrokenPipeError):
            process.stdin.close()


def _step_timeout() -> float:
    text = os.environ.get(TIMEOUT_VARIABLE)
    with contextlib.suppress(ValueError):
        if 0 < (seconds := float(text or _DEFAULT_TIMEOUT_S)) <= threading.TIMEOUT_MAX:
            return seconds
    raise ExplorerError(f"{TIMEOUT_VARIABLE} must be a number of seconds, not {text!r}.")
