"""The worker and NVIDIA's real bindings, against a stand-in driver."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import explorer as ex


@pytest.fixture(scope="module")
def stand_in(compiler, tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    source = Path(__file__).with_name("stand_in_libcuda.c")
    command = [compiler, "-xc", "-shared", "-fPIC", source, "-o", folder / "libcuda.so.1"]
    subprocess.run(command, check=True)
    return folder


@pytest.fixture
def logged(stand_in, tmp_path, monkeypatch):
    """Puts the stand-in in place, and gives the lines that it logs under a first word."""
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{stand_in}:{tmp_path}")
    monkeypatch.setenv("STAND_IN_FOLDER", str(tmp_path))
    (tmp_path / "log").touch()
    return lambda word: [
        line.removeprefix(word + " ")
        for line in (tmp_path / "log").read_text().splitlines()
        if line.startswith(word)
    ]


@pytest.fixture
def variants(saxpy):
    return {"original": saxpy, "patched": saxpy.patch(0, stall=9)}


def saxpy_launch(**more):
    x, y = np.arange(8, dtype="f4")[::2], np.full(4, 10, "f4")
    return ex.Launch((3, 2), (32, 1, 2), (4, 0.5, x, y), **more)


def is_alive(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().split()[2] != "Z"


def test_exactly_the_patched_bytes_run_in_another_process(logged, variants, tmp_path):
    launch = saxpy_launch(dynamic_shared=60_000)
    result = ex.time(variants, launch)

    assert (tmp_path / "module1").read_bytes() == variants["original"].cubin
    assert (tmp_path / "module2").read_bytes() == variants["patched"].cubin
    assert logged("function") == ["saxpy"] * 2
    assert logged("attribute") == ["8 60000"] * 2
    from_fresh_inputs = "grid 3 2 1 block 32 1 2 shared 60000 n 4 alpha 0.5 x 2 y 10"
    assert logged("launch")[:2] == [f"1 {from_fresh_inputs}", f"2 {from_fresh_inputs}"]
    turns = "".join(line[0] for line in logged("launch"))
    assert turns.count("12") > 20
    (pid,) = logged("pid")
    assert int(pid) != os.getpid()
    assert not is_alive(pid)
    assert launch.args[3].tolist() == [10] * 4

    table = result.table()
    assert table.time_us.tolist() == pytest.approx([100, 200], rel=1e-3)
    assert table.ratio.tolist() == pytest.approx([1, 2], rel=1e-3)
    assert (
        table[["source", "device", "same_output"]].to_numpy().tolist()
        == [["measured", "Stand-in", True]] * 2
    )
    assert "not checked for hazards" in repr(result)
    assert "int32 4, float32 0.5" in repr(result)
    assert "estimate" not in (repr(result) + result._repr_html_()).lower()


def test_a_variant_with_another_output_is_marked(logged, variants, monkeypatch):
    monkeypatch.setenv("STAND_IN_TROUBLE", "scribble")
    result = ex.time(variants, ex.Launch(1, 32, (4, 0.5, ex.Buffer(4), ex.Buffer(4))), "gpu")
    assert result.table().same_output.tolist() == [True, False]
    assert "OUTPUT DIFFERS" in repr(result)


@pytest.mark.parametrize(
    ("trouble", "message"),
    [("hang", "hung for 2 s"), ("fault", "CUDA_ERROR_ILLEGAL_ADDRESS"), ("crash", "status 9")],
)
def test_a_bad_variant_is_named_and_the_next_run_works(
    logged, variants, monkeypatch, trouble, message
):
    with monkeypatch.context() as patch:
        patch.setenv("STAND_IN_TROUBLE", trouble)
        patch.setenv("CUBIN_EXPLORER_TIMEOUT", "2")
        with pytest.raises(ex.ExplorerError, match=f'Running "patched".*{message}'):
            ex.time(variants, saxpy_launch())
    assert not is_alive(logged("pid")[0])
    assert set(ex.time(variants, saxpy_launch()).table().source) == {"measured"}


def test_a_hung_worker_does_not_outlive_its_parent(logged, monkeypatch):
    monkeypatch.setenv("STAND_IN_TROUBLE", "hang")
    script = """
import explorer as ex
kernel = ex.sample("saxpy", "sm_86").kernel()
ex.time([kernel, kernel], ex.Launch(1, 32, (4, 0.5, ex.Buffer(4), ex.Buffer(4))))
"""

    def eventually(condition):
        return any(condition() or time.sleep(0.05) for _ in range(600))

    with subprocess.Popen([sys.executable, "-c", script]) as parent:
        hanging = eventually(lambda: len(logged("launch")) == 2)
        parent.kill()
    assert hanging
    assert eventually(lambda: not is_alive(logged("pid")[0]))


def test_a_gpu_of_another_target_gives_an_estimate_unless_one_insists(logged):
    kernel = ex.sample("saxpy", "sm_90").kernel()
    result = ex.time(kernel, saxpy_launch())
    assert result.table().source[0] == "estimated"
    assert "Stand-in is sm_86, and cannot run sm_90" in repr(result)
    with pytest.raises(ex.ExplorerError, match="cannot run sm_90"):
        ex.time(kernel, saxpy_launch(), "gpu")
    assert not logged("launch")


def test_a_driver_without_a_device(logged, saxpy, monkeypatch):
    monkeypatch.setenv("STAND_IN_TROUBLE", "no-device")
    assert "CUDA_ERROR_NO_DEVICE" in repr(ex.time(saxpy, saxpy_launch()))
    monkeypatch.delenv("STAND_IN_TROUBLE")
    assert ex.time(saxpy, saxpy_launch()).table().source[0] == "measured"


def test_an_impossible_launch_never_reaches_the_driver(logged, saxpy):
    with pytest.raises(ex.ExplorerError, match="cannot be launched"):
        ex.time(saxpy, saxpy_launch(dynamic_shared=10**6))
    assert not logged("function")
