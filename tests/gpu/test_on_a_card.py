"""What only a real GPU can show: `make test PYTEST_FLAGS=tests/gpu`."""

import numpy as np
import pytest

import explorer as ex
from explorer.gpu.protocol import Job, Variant
from explorer.model.arguments import pack_arguments
from tests.support import gemm_launch

pytestmark = pytest.mark.gpu


def output(kernel, grid, block, *args):
    """The last argument, after one launch."""
    from explorer.gpu.driver import Context, find_gpu

    find_gpu()
    context, launch = Context(), ex.Launch(grid, block, args)
    arguments = pack_arguments(kernel._code.base, launch)
    addresses = {each.position: context.allocate(each.array.nbytes) for each in arguments.arrays}
    for position, address in addresses.items():
        context.upload(address, args[position])
    variant = Variant("", kernel.cubin, kernel.name, arguments, 0)
    context.time_us(context.launcher(variant, Job((), launch.grid, launch.block), addresses), 1)
    return context.download(addresses[len(args) - 1], args[-1])


def small_integers(*shape, dtype="f4"):
    """Sums of these are exact in any order."""
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(dtype)


def test_saxpy(sample):
    x, y = small_integers(1000), np.ones(1000, "f4")
    assert np.array_equal(output(sample("saxpy"), 4, 256, 1000, 2.0, x, y), 2 * x + y)


@pytest.mark.parametrize("name", ["sgemm_local", "sgemm_registers"])
def test_sgemm(sample, name):
    a, b, c = small_integers(256, 64), small_integers(64, 384), np.zeros((256, 384), "f4")
    assert np.array_equal(output(sample("sgemm", name), (3, 2), 256, 256, 384, 64, a, b, c), a @ b)


@pytest.mark.parametrize("name", ["hgemm", "wgmma"])
def test_tensor_core_gemms(sample, name):
    a, b = small_integers(128, 256, dtype="f2"), small_integers(192, 256, dtype="f2")
    c = output(sample(name), (3, 2), 128, 128, 192, 256, a, b, np.zeros((128, 192), "f4"))
    assert np.array_equal(c, a.astype("f4") @ b.astype("f4").T)


@pytest.mark.parametrize("name", ["conflicts", "padded"])
def test_transpose(sample, name):
    a = small_integers(96, 96)
    assert np.array_equal(output(sample("transpose", name), (3, 3), (32, 8), 96, a, 0 * a), a.T)


@pytest.mark.parametrize(("name", "dtype"), [("<float>", "f4"), ("<double>", "f8")])
def test_reduction(sample, name, dtype):
    values = small_integers(10_000, dtype=dtype)
    total = output(sample("reduction", name), 7, 96, 10_000, values, np.zeros(1, dtype))
    assert total[0] == values.sum()


def test_longer_stalls_measure_slower_and_compute_the_same(sample):
    kernel = sample("sgemm", "sgemm_registers")
    ffmas = kernel.table().query("opcode == 'FFMA'").offset
    slowed = kernel.patch(ffmas, stall=15, yields=True, reuse=0)
    table = ex.time([kernel, kernel, slowed], gemm_launch(1024), "gpu").table()
    assert table.same_output.all()
    assert table.ratio[1] == pytest.approx(1, abs=0.05)
    assert table.ratio[2] > 1.5
