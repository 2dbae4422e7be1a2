"""See, patch and time the control codes of NVIDIA GPU kernels."""

from explorer.api.kernel import Kernel
from explorer.api.library import Library
from explorer.api.loading import load, sample
from explorer.api.occupancy import occupancy
from explorer.api.timing import time
from explorer.arch.devices import Device
from explorer.errors import ExplorerError
from explorer.model.launch import Buffer, Launch
from explorer.widgets import explore

__all__ = [
    "Buffer",
    "Device",
    "ExplorerError",
    "Kernel",
    "Launch",
    "Library",
    "explore",
    "load",
    "occupancy",
    "sample",
    "time",
]
