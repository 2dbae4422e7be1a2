"""The process that touches CUDA, so that a kernel that hangs or faults cannot take the notebook."""

import hashlib
import os
import pickle
import queue
import sys
import threading
from collections.abc import Callable
from typing import BinaryIO

import numpy as np

from explorer.errors import ExplorerError
from explorer.gpu.protocol import NO_DRIVER, Failure, Job, Measurement, Results, Step, Variant
from explorer.model.launch import Buffer

_LOADING_ADVICE = (
    "The driver must be as new as the CUDA that built the cubin, which must be linked."
)
_SAMPLE_US = 2000  # long against the half-microsecond resolution of events
_MOST_LAUNCHES_PER_SAMPLE = 200
_WARM_UP_US = 200_000  # for clocks to rise
_MEASURING_US = 2_000_000
_FEWEST_ROUNDS, _MOST_ROUNDS = 5, 25


def measure(job: Job, send: Callable[[object], None]) -> Results:
    from explorer.gpu.driver import Context

    context = Context()
    arrays = {
        position: array.contents(position)
        if isinstance(array, Buffer)
        else np.ascontiguousarray(array)
        for position, array in job.variants[0].arguments.allocations.items()
    }
    addresses = {position: context.allocate(array.nbytes) for position, array in arrays.items()}

    launchers, digests = [], []
    for variant in job.variants:
        send(Step(f'Loading "{variant.label}"', _LOADING_ADVICE))
        launchers.append(context.launcher(variant, job, addresses))
        send(_running(variant))
        for position, array in arrays.items():
            context.upload(addresses[position], array)
        context.time_us(launchers[-1], 1)
        digest = hashlib.sha256()
        for position, array in arrays.items():
            digest.update(context.download(addresses[position], array).tobytes())
        digests.append(digest.hexdigest())

    def one_round(launches: int) -> list[float]:
        # Variants take turns, so that a drifting clock moves them all alike.
        times = []
        for variant, launcher in zip(job.variants, launchers, strict=True):
            send(_running(variant))
            times.append(context.time_us(launcher, launches))
        return times

    first = [max(time, 1.0) for time in one_round(1)]
    launches = _within(_SAMPLE_US / max(first), 1, _MOST_LAUNCHES_PER_SAMPLE)
    round_us = launches * sum(first)
    for _ in range(int(_WARM_UP_US / round_us)):
        one_round(launches)
    count = _within(_MEASURING_US / round_us, _FEWEST_ROUNDS, _MOST_ROUNDS)
    samples = zip(*(one_round(launches) for _ in range(count)), strict=True)
    return Results(tuple(map(Measurement, samples, digests)))


def _running(variant: Variant) -> Step:
    return Step(f'Running "{variant.label}"', "Check the patch and the launch.")


def _within(value: float, least: int, most: int) -> int:
    return min(max(int(value), least), most)


def _receive(pipe: BinaryIO, jobs: "queue.Queue[Job]") -> None:
    """Pass on the job, and end the process when the parent does, even if a kernel hangs."""
    try:
        jobs.put(pickle.load(pipe))
        pipe.read()
    finally:
        os._exit(0)


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a kernel's printf must not get among the replies

    def send(message: object) -> None:
        pickle.dump(message, replies)
        replies.flush()

    jobs: queue.Queue[Job] = queue.Queue()
    threading.Thread(target=_receive, args=(sys.stdin.buffer, jobs), daemon=True).start()
    try:
        from explorer.gpu.driver import find_gpu

        send(find_gpu())
        send(measure(jobs.get(), send))
    except ExplorerError as error:
        send(Failure(str(error)))
    except Exception as error:  # the bindings report a missing driver in several ways
        missing = type(error).__name__ == "DynamicLibNotFoundError" or "libcuda" in str(error)
        send(Failure(NO_DRIVER if missing else f"{type(error).__name__}: {error}"))
    os._exit(0)  # a normal exit would wait for the lock on stdin, which the other thread holds


if __name__ == "__main__":
    main()
