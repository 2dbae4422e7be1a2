import io

import pytest

import explorer as ex
from explorer import progress
from tests.support import ROOT


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("quiet", "stream", "shown"),
    [(-1, Terminal, True), (-1, io.StringIO, False), (999, Terminal, False)],
)
def test_only_long_work_shows_a_bar_and_only_to_a_person(monkeypatch, quiet, stream, shown):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", quiet)
    monkeypatch.setattr("sys.stderr", output := stream())
    assert len(ex.sample("sgemm").table()) == 14
    assert ("Reading sgemm" in output.getvalue()) == shown


def test_an_interrupted_table_can_be_asked_for_again(monkeypatch):
    library, expected = (ex.load(ROOT / "sample_cubins") for _ in range(2))

    def interrupt(*_):
        raise KeyboardInterrupt

    library.table("sm_80")
    with monkeypatch.context() as patch:
        patch.setattr("explorer.binary.cubin.Cubin.entries", interrupt)
        with pytest.raises(KeyboardInterrupt):
            library.table()
    assert library.table().equals(expected.table())
