import pytest

import explorer as ex
from tests.support import first


def test_without_a_gpu_every_number_is_called_an_estimate(sgemm, launch):
    slower = sgemm.patch(first(sgemm, "FFMA"), stall=11)
    result = ex.time({"ptxas": sgemm, "mine": slower}, launch)
    table = result.table()
    assert table.columns[:4].tolist() == ["name", "source", "time_us", "ratio"]
    assert table[["name", "source", "device"]].to_numpy().tolist() == [
        ["ptxas", "estimated", "RTX 3090"],
        ["mine", "estimated", "RTX 3090"],
    ]
    assert table.ratio[0] == 1 < table.ratio[1] == table.time_us[1] / table.time_us[0]
    for shown in (repr(result), result._repr_html_(), " ".join(result.plot().data[0].text)):
        assert shown.count("µs") == shown.count("µs estimated") == 2
    assert "not checked for hazards" in repr(result)


def test_kernels_in_a_list_get_distinct_names(sgemm, launch):
    patched = sgemm.patch(0, stall=9)
    assert ex.time([sgemm, patched, patched], launch).table().name.tolist() == [
        "sgemm_registers",
        "sgemm_registers (patched)",
        "sgemm_registers (patched) #3",
    ]


def test_estimating_for_a_chosen_card(sgemm, launch):
    slow, fast = (ex.Device("sm_86", 16, clock, 500, 2**30) for clock in (1000, 2000))
    times = [ex.time(sgemm, launch, device).table().time_us[0] for device in (slow, fast)]
    assert times[0] == pytest.approx(2 * times[1])
    assert ex.time(sgemm, launch, "rtx 4090").table().device[0] == "RTX 4090"


def test_guesses_are_in_plain_sight(sgemm):
    shown = repr(ex.time(sgemm, ex.Launch(1, 256)))
    assert "Argument values are unknown" in shown
    assert "taken to run 8 times" in shown


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"device": "gpu"}, "Nothing can be measured"),
        ({"device": "H100"}, r"H100 \(sm_90\) cannot run"),
        ({"device": 0}, "device must be"),
        ({"launch": (1, 256)}, "must be an ex.Launch"),
        ({"launch": ex.Launch(1, 512)}, "launch bounds allow 256"),
        ({"launch": ex.Launch(1, 256, dynamic_shared=10**6)}, "bytes of shared memory"),
        ({"launch": ex.Launch(1, 256, (1, 2))}, "takes 6 arguments"),
        ({"kernels": []}, "nothing to time"),
        ({"kernels": "sgemm"}, "not a str"),
    ],
)
def test_what_cannot_be_timed(sgemm, launch, change, message):
    with pytest.raises(ex.ExplorerError, match=message):
        ex.time(**{"kernels": sgemm, "launch": launch} | change)
