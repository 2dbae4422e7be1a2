"""The CUDA driver calls that timing needs. Only the worker process imports this."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
from cuda.bindings import driver as cu
from numpy.typing import NDArray

from explorer.arch.targets import Target
from explorer.errors import ExplorerError
from explorer.gpu.protocol import Gpu, Job, Variant
from explorer.model.arguments import POINTER_BYTES


def call(function: Any, *arguments: Any) -> Any:
    """The one result of a driver function, if it has one; its status becomes an error."""
    status, *results = function(*arguments)
    if status != cu.CUresult.CUDA_SUCCESS:
        raise ExplorerError(f"{function.__name__} gave {status.name}")
    return results[0] if results else None


def find_gpu() -> Gpu:
    """The first visible GPU. No context is made yet."""
    call(cu.cuInit, 0)
    device = call(cu.cuDeviceGet, 0)
    major, minor = (
        call(cu.cuDeviceGetAttribute, attribute, device)
        for attribute in (
            cu.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
            cu.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
        )
    )
    name = call(cu.cuDeviceGetName, 256, device).split(b"\0")[0].decode(errors="replace")
    return Gpu(name, Target(10 * major + minor))


class Context:
    """A context with one stream. All that it allocates lasts until the process ends."""

    def __init__(self) -> None:
        call(cu.cuCtxSetCurrent, call(cu.cuDevicePrimaryCtxRetain, call(cu.cuDeviceGet, 0)))
        # A blocking stream, so that launches are ordered with the synchronous copies.
        self._stream = call(cu.cuStreamCreate, 0)
        self._start, self._stop = (call(cu.cuEventCreate, 0) for _ in range(2))

    def allocate(self, size: int) -> int:
        return int(call(cu.cuMemAlloc, max(size, 1)))

    def upload(self, address: int, array: NDArray[Any]) -> None:
        call(cu.cuMemcpyHtoD, address, array.ctypes.data, array.nbytes)

    def download(self, address: int, like: NDArray[Any]) -> NDArray[Any]:
        array = np.empty(like.shape, like.dtype)
        call(cu.cuMemcpyDtoH, array.ctypes.data, address, array.nbytes)
        return array

    def launcher(self, variant: Variant, job: Job, addresses: dict[int, int]) -> Callable[[], None]:
        """Load the variant's own bytes. `addresses` has each array's, by argument position."""
        module = call(cu.cuModuleLoadData, variant.cubin)
        function = call(cu.cuModuleGetFunction, module, variant.kernel_name.encode())
        if variant.dynamic_shared:
            opt_in = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            call(cu.cuFuncSetAttribute, function, opt_in, variant.dynamic_shared)

        packed = ctypes.create_string_buffer(variant.arguments.packed)
        for each in variant.arguments.arrays:
            address = addresses[each.position].to_bytes(POINTER_BYTES, "little")
            ctypes.memmove(ctypes.addressof(packed) + each.offset, address, POINTER_BYTES)
        offsets = variant.arguments.offsets
        pointers = (ctypes.c_void_p * len(offsets))(
            *(ctypes.addressof(packed) + o for o in offsets)
        )
        shape = (*job.grid, *job.block, variant.dynamic_shared)

        def launch(_keep_alive: object = packed) -> None:
            parameters = ctypes.addressof(pointers) if offsets else 0
            call(cu.cuLaunchKernel, function, *shape, self._stream, parameters, 0)

        return launch

    def time_us(self, launch: Callable[[], None], launches: int) -> float:
        """The mean time of some launches made back to back, between two events."""
        call(cu.cuEventRecord, self._start, self._stream)
        for _ in range(launches):
            launch()
        call(cu.cuEventRecord, self._stop, self._stream)
        call(cu.cuEventSynchronize, self._stop)
        return float(call(cu.cuEventElapsedTime, self._start, self._stop)) * 1000 / launches
