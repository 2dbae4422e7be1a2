import pytest

import explorer as ex
from tests.support import retargeted


def test_registers(sgemm):
    registers, table = sgemm.registers(), sgemm.table()
    row = table.loc[table.live_registers.idxmax()]
    assert (registers.peak, registers.offset, registers.line) == (99, row.offset, row.line)
    figure = registers.plot()
    assert list(figure.data[0].y) == table.live_registers.tolist()
    assert [shape.y0 for shape in figure.layout.shapes] == [109, 80]


def test_the_summary_tells_the_same_story_as_text_and_as_a_page(launch):
    kernel = ex.sample("sgemm", "sm_86").kernel("sgemm_local")
    summary = kernel.summary(launch)
    for part in (
        "256 B array",
        "37 of 40 are live",
        "6 blocks of 256 threads,",
        "likely the hottest",
    ):
        assert part in repr(summary)
        assert part in summary._repr_html_()


def test_names_stay_text():
    local = ex.sample("sgemm", "sm_86").kernel("sgemm_local")
    kernel = ex.load(
        local.cubin.replace(b"sgemm.cu", b"<img>.cu").replace(b"m_local", b"<b>x<i>")
    ).kernel("<b>")
    for result in (kernel.summary(), kernel.findings(), kernel.loops(), kernel.basic_blocks()):
        page = result._repr_html_()
        assert "&lt;" in page
        assert "<img>" not in page
        assert "<i>" not in page
    assert "<img>" not in kernel.registers().plot().layout.annotations[-1].text


def test_a_kernel_with_nothing_to_say(saxpy):
    assert (saxpy.findings(), repr(saxpy.findings()), repr(saxpy.loops())) == (
        [],
        "no findings",
        "<Loops: 0>",
    )
    assert list(saxpy.findings().table().columns[:3]) == ["kind", "message", "advice"]
    assert "Loops:\n  none" in repr(saxpy.summary())


@pytest.mark.parametrize(
    "method",
    ["summary", "findings", "registers", "operands", "basic_blocks", "loops", "dependencies"],
)
def test_code_from_before_volta_is_not_analysed(saxpy, method):
    with pytest.raises(ex.ExplorerError, match="sm_70 or later"):
        getattr(retargeted(saxpy, 61).kernel(), method)()
