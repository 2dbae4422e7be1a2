import re
import shutil

import pytest

import explorer as ex
from tests.support import CASES, ROOT, first, with_section
from tools import vendor


def nvdisasm_lines(cubin):
    """Each function's (file, line) for each instruction, from `nvdisasm -g`."""
    functions, place = {}, None
    for text in vendor.run("nvdisasm", "-c", "-g", cubin).splitlines():
        if match := re.match(r"\.text\.(\S+):", text):
            rows = functions[match[1]] = []
            place = None
        elif match := re.search(r'//## File "(.*?)", line (\d+)', text):
            place = (match[1], int(match[2]))
        elif re.match(r"\s+/\*[0-9a-f]+\*/", text):
            rows.append(place)
    return functions


def assert_lines_agree(cubin):
    expected = nvdisasm_lines(cubin)
    for kernel in ex.load(cubin):
        table = kernel.table()
        assert list(zip(table.file, table.line, strict=True)) == expected[kernel.name]


@pytest.mark.parametrize("name", ["sgemm.sm_75", "reduction.sm_86", "wgmma.sm_90a", "hgemm.sm_120"])
def test_lines_of_samples_agree_with_nvdisasm(name):
    assert_lines_agree(ROOT / f"sample_cubins/{name}.cubin")


@pytest.mark.parametrize("flags", [["-lineinfo"], ["-lineinfo", "-rdc=true"], ["-G"]])
def test_lines_of_kernels_with_calls_agree_with_nvdisasm(compile_case, flags):
    assert_lines_agree(compile_case("control_flow.cu", "sm_90", *flags)[0])


def test_lines_in_the_old_abi(compile_case):
    assert_lines_agree(compile_case("local_memory.cu", "sm_80", "-lineinfo", old_ptxas=True)[0])


def test_without_line_info_lines_are_missing(compile_case):
    table = ex.load(compile_case("control_flow.cu", "sm_90")[0]).kernel().table()
    assert table[["file", "line"]].isna().all(axis=None)


def test_a_damaged_line_table_costs_only_the_lines(saxpy):
    kernel = ex.load(with_section(saxpy.cubin, ".debug_line", b"\x07" * 90)).kernel()
    with pytest.warns(UserWarning, match="no source lines"):
        table = kernel.table()
    assert table.line.isna().all()
    assert table.text.equals(saxpy.table().text)


def place_of(kernel, pattern):
    source = kernel._code.base.source
    return source.places[source.place_of_row[first(kernel, pattern) // 16]]


@pytest.mark.parametrize("prefix", [b"", b"\xef\xbb\xbf", b"/* \xe9 \x0c \xe2\x80\xa8 */"])
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_source_text_is_found_beside_the_cubin(saxpy, tmp_path, prefix, newline):
    source = (ROOT / "sample_cubins/saxpy.cu").read_bytes()
    (tmp_path / "saxpy.cu").write_bytes(prefix + source.replace(b"\n", newline))
    saxpy.save(tmp_path / "moved.cubin")
    place = place_of(ex.load(tmp_path / "moved.cubin").kernel(), "FFMA")
    assert (place.label, place.text) == ("saxpy.cu:5", "if (i < n) y[i] = alpha * x[i] + y[i];")


def test_source_that_has_changed_since_is_not_shown(compile_case, tmp_path):
    source = shutil.copy(CASES / "control_flow.cu", tmp_path / "edited.cu")
    cubin, _ = compile_case(source, "sm_86", "-lineinfo")
    assert "switch" in place_of(ex.load(cubin).kernel(), "BRX").text
    source.write_text("// a new first line\n" + source.read_text())
    place = place_of(ex.load(cubin).kernel(), "BRX")
    assert (place.text, place.missing) == (None, "the file has changed since it was compiled")


def test_a_cubin_cannot_pull_other_files_into_a_notebook(saxpy, tmp_path):
    (tmp_path / "keys.pem").write_text("secret\n" * 9)
    (tmp_path / "odd.cubin").write_bytes(saxpy.cubin.replace(b"saxpy.cu", b"keys.pem"))
    place = place_of(ex.load(tmp_path / "odd.cubin").kernel(), "FFMA")
    assert (place.label, place.text) == ("keys.pem:5", None)
