"""What the notebook's process and the worker say to each other, pickled over pipes.

The worker starts with a `Gpu` or a `Failure`. To a `Job` it answers with a `Step` before each
thing that a bad kernel could hang, then `Results` or a `Failure`.
"""

from dataclasses import dataclass

from explorer.arch.targets import Target
from explorer.model.arguments import Arguments

NO_DRIVER = "no CUDA driver is installed"


@dataclass(frozen=True)
class Gpu:
    name: str
    target: Target


@dataclass(frozen=True)
class Variant:
    label: str
    cubin: bytes
    kernel_name: str
    arguments: Arguments
    dynamic_shared: int


@dataclass(frozen=True)
class Job:
    variants: tuple[Variant, ...]
    grid: tuple[int, int, int]
    block: tuple[int, int, int]


@dataclass(frozen=True)
class Step:
    what: str
    advice: str  # should it fail


@dataclass(frozen=True)
class Measurement:
    samples_us: tuple[float, ...]
    output_digest: str  # of every array after one launch


@dataclass(frozen=True)
class Results:
    measurements: tuple[Measurement, ...]


@dataclass(frozen=True)
class Failure:
    message: str
