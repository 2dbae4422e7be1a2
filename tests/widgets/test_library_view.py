import pytest
from IPython.core.interactiveshell import InteractiveShell

import explorer as ex

KERNEL = "template <int N> __global__ void put(int *out) { int unused; *out = N + EXTRA; }\n"


def test_patches_stay_with_their_kernels():
    library = ex.sample("sgemm", "sm_86")
    browser = ex.explore(library)
    assert repr(browser) == "<LibraryView sgemm: 2 kernels for sm_86>"
    with pytest.raises(ex.ExplorerError, match="No kernel is open"):
        _ = browser.kernel
    browser.show("local")
    (first := browser.view).patch(0, stall=9)
    browser.show("registers", library.kernel("local"))
    assert first.comm is None
    assert browser.kernel == library.kernel("registers")
    assert browser.other == library.kernel("local").patch(0, stall=9)
    with pytest.raises(ex.ExplorerError, match="not from this library"):
        browser.show(ex.sample("saxpy", "sm_86").kernel())
    browser.close()


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    shell = InteractiveShell(ipython_dir=str(tmp_path_factory.mktemp("ipython")))
    shell.run_line_magic("load_ext", "explorer")
    return shell


@pytest.mark.parametrize("target", ["-DX sm_86", "--arch sm_86", "-arch=sm_86"])
def test_the_magic(shell, target, capsys):
    line = f"{target} -DEXTRA --instantiate put<1> --instantiate 'put< 2>' --kernel put<2> --as b"
    kernel = shell.run_cell_magic("cubin", line, KERNEL).kernel
    assert (kernel.demangled, kernel.arch) == ("void put<2>(int*)", "sm_86")
    assert len(shell.user_ns["b"]) == 2
    assert 'source.cu(2): warning #177-D: variable "unused"' in capsys.readouterr().err


@pytest.mark.parametrize("line", ["--kernel", "--as 3x", "'open", "--help"])
def test_a_wrong_magic_line_shows_the_usage(shell, line):
    with pytest.raises(ex.ExplorerError, match=r"Write %%cubin \[sm_90\]"):
        shell.run_cell_magic("cubin", line, KERNEL)
