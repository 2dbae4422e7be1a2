import random
import subprocess
from pathlib import Path

import pytest

import explorer as ex
from explorer.arch.targets import SM_LIMITS
from tools import vendor

LIMITER_BITS = {"warps": 1, "registers": 2, "shared": 4, "blocks": 8, "barriers": 16}


def test_blocks_and_limiters_agree_with_nvidias_header(compiler, tmp_path):
    header = vendor.installed_file("nvidia-cuda-runtime", "cuda_occupancy.h")
    source, oracle = Path(__file__).with_name("occupancy_oracle.cpp"), tmp_path / "oracle"
    subprocess.run([compiler, "-I", header.parent, source, "-o", oracle], check=True)
    rng = random.Random(3)
    cases = [
        (
            sm,
            limits.warps,
            limits.shared_kib,
            rng.choice([rng.randint(1, 1100), 32, 64, 128, 256]),
            rng.choice([rng.randint(1, 260), rng.randint(8, 40)]),
            rng.choice([0, rng.randint(0, 49152), 1024 * rng.randint(0, 12)]),
            rng.choice([0, 0, rng.randint(0, limits.shared_kib * 1024)]),
            rng.choice([0, 1, 1, rng.randint(2, 16)]),
            rng.choice([None, None, rng.randint(0, 100)]),
        )
        for sm, limits in SM_LIMITS.items()
        for _ in range(1250)
    ]
    lines = "\n".join(" ".join(map(str, case)) for case in cases).replace("None", "-1")
    answers = subprocess.run([oracle], input=lines, capture_output=True, text=True, check=True)
    for case, answer in zip(cases, answers.stdout.splitlines(), strict=True):
        names = ("block", "registers", "shared", "dynamic_shared", "barriers", "carveout")
        ours = ex.occupancy(f"sm_{case[0]}", **dict(zip(names, case[3:], strict=True)))
        limiters = sum(LIMITER_BITS[name] for name in ours.limiters)
        assert f"{ours.blocks_per_sm} {limiters}" == answer, case


@pytest.mark.parametrize(("arch", "tiled_blocks"), [("sm_80", 3), ("sm_86", 2), ("sm_90", 5)])
def test_kernels_on_the_edges(compile_case, arch, tiled_blocks):
    library = ex.load(compile_case("occupancy_edges.cu", arch)[0])
    hungry, tiled = library.kernel("hungry"), library.kernel("tiled")
    assert hungry.occupancy(224).blocks_per_sm == 2
    assert repr(hungry.occupancy(1024)).startswith("0 blocks per SM, cannot launch: 92 registers")
    assert tiled.resources.shared == 45_568
    assert tiled.occupancy((16, 8)).blocks_per_sm == tiled_blocks
    beyond_bounds = tiled.occupancy(256)
    assert (beyond_bounds.blocks_per_sm, beyond_bounds.limiters) == (0, ("launch_bounds",))


def test_the_opt_in_and_its_end():
    kernel = ex.sample("saxpy", "sm_90").kernel()
    assert not kernel.occupancy(128, 49_152).needs_opt_in
    assert "opt-in" in repr(kernel.occupancy(128, 49_153))
    assert [kernel.occupancy(128, size).blocks_per_sm for size in (232_448, 232_449)] == [1, 0]


def test_how_occupancy_shows(sgemm):
    result = sgemm.occupancy(block=256)
    assert (
        repr(result)
        == "2 blocks per SM, 33%, limited by registers; 29 fewer registers give 3 blocks"
    )
    assert (result.warps_per_sm, result.ratio) == (16, 16 / 48)
    assert result.table().query("limiter").resource.tolist() == ["registers"]


def test_dynamic_shared_memory_and_clusters(compile_case):
    library = ex.load(compile_case("occupancy_edges.cu", "sm_90")[0])
    roomy, teamed = library.kernel("roomy"), library.kernel("teamed")
    assert [roomy.occupancy(128, size).blocks_per_sm for size in (232_448, 232_449)] == [1, 0]
    assert "1 B less shared memory gives 1 block" in repr(roomy.occupancy(128, 232_449))
    assert (teamed.cluster, roomy.cluster) == ((4, 2, 1), None)
    assert {(each.grid[0] % 4, each.grid[1] % 2) for each in teamed.plan((1000, 77))} == {(0, 0)}


def test_the_next_step_is_the_least_saving_that_gives_a_block():
    rng, steps = random.Random(5), 0
    for _ in range(1500):
        arch, block = f"sm_{rng.choice(list(SM_LIMITS))}", 32 * rng.randint(1, 32)
        registers, shared = rng.randint(9, 255), rng.choice([0, rng.randint(1, 120_000)])

        def blocks(registers, shared, arch=arch, block=block):
            return ex.occupancy(arch, registers=registers, block=block, shared=shared).blocks_per_sm

        now = ex.occupancy(arch, registers=registers, block=block, shared=shared)
        if (step := now.next_step) is None:
            assert blocks(1, 0) == now.blocks_per_sm
            continue
        steps += 1
        registers, shared = registers - step.fewer_registers, shared - step.less_shared
        assert blocks(registers, shared) == step.blocks_per_sm > now.blocks_per_sm
        assert not step.fewer_registers or blocks(registers + 1, shared) == now.blocks_per_sm
        assert not step.less_shared or blocks(registers, shared + 1) == now.blocks_per_sm
    assert steps > 1000


def test_a_step_under_a_carve_out(saxpy):
    assert saxpy.occupancy(256, 20_000, carveout=0).next_step == (2, 0, 20_000 - 3072)


def test_the_plot_sweeps_what_occupancy_answers():
    figure = ex.occupancy("sm_80", registers=70, block=192, shared=20_000).plot()
    for sweep, name in zip(figure.data[::2], ("block", "registers", "shared"), strict=True):
        given = [{"registers": 70, "block": 192, "shared": 20_000, name: x} for x in sweep.x]
        assert list(sweep.y) == [ex.occupancy("sm_80", **each).ratio for each in given]
        assert len(set(sweep.y)) > 3
