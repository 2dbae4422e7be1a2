import math

import pytest

import explorer as ex


def test_every_candidate_covers_the_problem_and_adds_up(saxpy):
    plan = saxpy.plan(1_000_003, "RTX 3090", per_thread=2)
    assert len(plan) == 32
    for each in plan:
        (block, *_), (grid, *_) = each.block, each.grid
        assert (grid - 1) * block * 2 < 1_000_003 <= grid * block * 2
        wave = saxpy.occupancy(block).blocks_per_sm * 82
        assert each.waves == grid / wave
        assert each.tail * wave == pytest.approx(grid - (math.ceil(each.waves) - 1) * wave)
    scores = plan.table().score.round(2)
    assert scores.is_monotonic_decreasing
    assert (plan[0].occupancy, plan[-1].block) == (1, (32, 1, 1))


def test_a_small_problem_is_spread_over_the_sms(saxpy):
    assert saxpy.plan(82 * 64, "RTX 3090")[0].block == (64, 1, 1)


def test_a_candidate_is_a_launch(saxpy):
    best = saxpy.plan((100, 300, 5), dynamic_shared=lambda threads: 4 * threads)[0]
    launch = best.launch()
    assert (launch.grid, launch.block) == (best.grid, best.block)
    assert launch.dynamic_shared == 4 * math.prod(best.block)
    assert all(g * b >= n for g, b, n in zip(best.grid, best.block, (100, 300, 5), strict=True))
    assert ex.time(saxpy, launch).table().time_us[0] > 0
    assert saxpy.plan((3, 2))[0].block == (4, 2, 1)


def test_launch_bounds_narrow_the_choice(sgemm):
    assert max(each.block[0] for each in sgemm.plan(10**6)) == 256


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"size": 0}, "problem size must be"),
        ({"size": 9, "device": "H100"}, "cannot run sm_86"),
        ({"size": 9, "device": 3}, "device must be"),
        ({"size": 9, "dynamic_shared": 10**6}, "No block size can launch.*shared memory"),
        ({"size": (8, 2**30)}, "a grid is at most"),
    ],
)
def test_what_cannot_be_planned(saxpy, arguments, message):
    with pytest.raises(ex.ExplorerError, match=message):
        saxpy.plan(**arguments)
