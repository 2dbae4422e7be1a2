import re
import subprocess

import pytest

import explorer as ex
from explorer.sass import nvdisasm
from tests.support import ROOT, retargeted

PTX = """.version 6.0\n.target sm_50\n.address_size 64
.visible .entry copy(.param .u64 p) {
  .reg .b64 a; .reg .b32 v; .shared .b32 s[100];
  ld.param.u64 a, [p]; ld.global.u32 v, [a]; st.volatile.shared.u32 [s], v; ret;
}"""


@pytest.fixture(scope="module")
def pascal(tmp_path_factory):
    ptxas, folder = ROOT / ".toolkit/nvidia/cuda_nvcc/bin/ptxas", tmp_path_factory.mktemp("old")
    if not ptxas.exists():
        pytest.skip("needs CUDA 12's ptxas: run `make toolkit`")
    (folder / "k.ptx").write_text(PTX)
    command = [ptxas, "-v", "-arch=sm_61", "k.ptx", "-o", "k.cubin"]
    report = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stderr
    return folder / "k.cubin", int(re.search(r"Used (\d+) registers", report)[1])


def test_it_is_listed_and_opening_it_names_the_nvdisasm_to_get(pascal):
    library = ex.load(pascal[0])
    row, kernel = library.table().iloc[0], library.kernel()
    assert (row.arch, row.registers, row.shared) == ("sm_61", pascal[1], 400)
    assert row.instructions == len(kernel.code) // 32 * 3
    assert library.table().tensor.isna().all()
    for attempt in (ex.Kernel.table, ex.explore, lambda kernel: kernel.patch(8, stall=2)):
        with pytest.raises(ex.ExplorerError, match=f"nvdisasm 12.*{nvdisasm.PATH_VARIABLE}"):
            attempt(kernel)


def test_its_table_has_the_control_codes_of_its_bundles(pascal, tmp_path, monkeypatch):
    # nvdisasm 12 is not on PyPI, so a script stands in with lines in its format.
    lines = (
        "/*0008*/    MOV R1, R2 ;",
        "/*0010*/  {  MOV R3, RZ ;",
        "/*0018*/  S2R R0, SR_TID.X   }",
    )
    script = tmp_path / "nvdisasm"
    script.write_text("#!/bin/sh\n" + "".join(f"echo '   {line}'\n" for line in lines))
    script.chmod(0o755)
    monkeypatch.setenv(nvdisasm.PATH_VARIABLE, str(script))
    table = ex.load(pascal[0]).kernel().table()
    assert table.offset[:5].tolist() == [0x08, 0x10, 0x18, 0x28, 0x30]
    assert table.text[:3].tolist() == ["MOV R1, R2", "MOV R3, RZ", "S2R R0, SR_TID.X"]
    # ptxas has the load set a scoreboard, and a later instruction wait for it.
    (load,) = table.index[table.write_barrier.notna()]
    assert (table.wait_mask[load + 1 :] == 1 << table.write_barrier[load]).any()


def test_an_old_flag_is_not_taken_for_the_a_suffix(pascal):
    data = bytearray(pascal[0].read_bytes())
    data[49] |= 0x08  # as on the hand-written SGEMMs of cuBLAS 11
    assert ex.load(data).kernel().arch == "sm_61"


@pytest.mark.parametrize(
    ("sm", "advice"), [(70, f"nvdisasm 12.*{nvdisasm.PATH_VARIABLE}"), (35, "Run nvdisasm 11")]
)
def test_volta_and_kepler(saxpy, sm, advice):
    library = retargeted(saxpy, sm)
    assert library.table().registers.tolist() == [10]
    assert library.table().instructions.isna().all() == (sm < 50)
    with pytest.raises(ex.ExplorerError, match=advice):
        library.kernel().table()
