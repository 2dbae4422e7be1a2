"""Damaged headers, lying sizes and decompression bombs."""

import struct
import zipfile

import pytest
import zstandard

import explorer as ex
from explorer.binary import limits
from tests.support import with_section
from tools import fuzz, packing, vendor

TARGETS = (75, 86, 90)
ENTRY_FAULTS = {
    "header size": (4, "<I", 0),
    "huge header size": (4, "<I", 2**31),
    "payload size": (8, "<Q", 2**60),
    "packed size": (16, "<I", 2**30),
    "small packed size": (16, "<I", 9),
    "huge unpacked size": (56, "<Q", 2**40),
    "large unpacked size": (56, "<Q", 2**28),
    "small unpacked size": (56, "<Q", 100),
    "no unpacked size": (56, "<Q", 0),
    "target": (28, "<I", 80),
    "contents": (64, "<Q", 2**64 - 1),
}


@pytest.fixture(scope="module")
def cubins():
    return {sm: ex.sample("saxpy", f"sm_{sm}").kernel().cubin for sm in TARGETS}


def overwritten(data, offset, layout, value):
    data = bytearray(data)
    struct.pack_into(layout, data, offset, value)
    return bytes(data)


def targets_left(source, match="is truncated or damaged"):
    with pytest.warns(ex.ExplorerWarning, match=match) as caught:
        arches = (library := ex.load(source)).table().arch.tolist()
    assert (len(caught), len(library.problems), caught[0].filename) == (1, 1, __file__)
    return arches


@pytest.mark.parametrize("codec", ["lz4", "zstd"])
@pytest.mark.parametrize("fault", ENTRY_FAULTS.values(), ids=ENTRY_FAULTS)
def test_a_damaged_entry_costs_only_itself(cubins, codec, fault):
    first, middle, last = (packing.entry(cubins[sm], sm, codec) for sm in TARGETS)
    middle = overwritten(middle, *fault)
    assert targets_left(packing.fatbin(first, middle, last)) == ["sm_75", "sm_90"]
    with pytest.raises(ex.ExplorerError, match="truncated or damaged"):
        ex.load(packing.fatbin(middle))


@pytest.mark.parametrize("fault", [(4, "<H", 9), (6, "<H", 0), (8, "<Q", 2**62)])
def test_a_damaged_fatbin_header_costs_only_that_fatbin(cubins, fault):
    first, middle, last = (packing.fatbin(packing.entry(cubins[sm], sm, "zstd")) for sm in TARGETS)
    middle = overwritten(middle, *fault)
    assert targets_left(first + middle + last) == ["sm_75", "sm_90"]
    with pytest.raises(ex.ExplorerError, match="truncated or damaged"):
        ex.load(middle)


def test_a_fatbin_that_understates_its_size_is_noticed(cubins):
    entries = [packing.entry(cubins[sm], sm, "lz4") for sm in TARGETS]
    short = overwritten(packing.fatbin(*entries), 8, "<Q", len(entries[0]))
    with pytest.raises(ex.ExplorerError, match="has more entries"):
        ex.load(short)


def test_damage_deep_in_a_cubin_is_found_when_its_target_is_read(cubins):
    bad = with_section(cubins[90], ".nv.info.saxpy", struct.pack("<BBH", 4, 0x17, 999))
    library = ex.load(packing.ar({"a": cubins[75], "b": bad}))
    with pytest.warns(ex.ExplorerWarning, match="bytes:b is truncated or damaged"):
        assert library.table().arch.tolist() == ["sm_75"]
    assert "1 damaged part left out" in library._repr_html_()


def test_a_host_library_that_is_cut_or_has_lost_a_magic():
    data = vendor.installed_file("nvidia-nvjpeg", "libnvjpeg.so*").read_bytes()
    whole = len(ex.load(data))
    with pytest.warns(ex.ExplorerWarning, match="section table should reach"):
        assert len(ex.load(data[:-100])) == whole
    at = data.rindex(packing.fatbin()[:8])
    with pytest.warns(ex.ExplorerWarning, match="bytes of .nv_fatbin are not a fatbin"):
        assert len(ex.load(overwritten(data, at, "<I", 0))) == whole  # as bare zstd frames
    with pytest.raises(ex.ExplorerError, match="truncated"):
        ex.load(data[:1000])


def test_a_damaged_member_or_file_costs_only_itself(cubins, tmp_path):
    archive = packing.ar({"a.o": cubins[75], "b.o": cubins[90]})
    assert targets_left(archive[:-50]) == ["sm_75"]
    wheel = packing.wheel({"a.cubin": cubins[75], "b": cubins[90]})
    assert targets_left(overwritten(wheel, 50, "<Q", 0), "bytes:a.cubin .* unzipped") == ["sm_90"]
    (tmp_path / "a").write_bytes(cubins[75][:900])
    (tmp_path / "b").write_bytes(cubins[90])
    assert targets_left(tmp_path) == ["sm_90"]
    (tmp_path / "a").rename(tmp_path / "a.cubin").write_bytes(bytes(900))
    assert targets_left(tmp_path, "a.cubin has no device code") == ["sm_90"]
    frames = [zstandard.compress(cubins[sm] + bytes(2**18)) for sm in TARGETS]
    assert targets_left(b"MZ" + b"".join(frames)[:-3]) == ["sm_75", "sm_86"]


def zstd_bomb(start, size, stated):
    """A frame of `start` and then zeros, in run-length blocks."""
    header = b"\x28\xb5\x2f\xfd" + (
        b"\xc0\x38" + struct.pack("<Q", size) if stated else b"\x00\x38"
    )
    zeros = (2**17 << 3 | 2).to_bytes(3, "little") + b"\0"
    return (
        header + (len(start) << 3).to_bytes(3, "little") + start + zeros * (size >> 17) + b"\1\0\0"
    )


@pytest.fixture
def nothing_is_unpacked(monkeypatch):
    monkeypatch.setattr("explorer.binary.compression.unpack", lambda *_: pytest.fail("unpacked"))


@pytest.mark.usefixtures("nothing_is_unpacked")
@pytest.mark.parametrize("stated", [True, False])
def test_a_zstd_bomb(cubins, stated):
    for start in (cubins[90], packing.fatbin()):
        with pytest.raises(ex.ExplorerError, match="the limit is 536,870,912"):
            ex.load(zstd_bomb(start, 2**33, stated))


@pytest.mark.usefixtures("nothing_is_unpacked")
def test_many_bombs_that_are_each_within_the_limit(cubins):
    with pytest.raises(ex.ExplorerError, match="decompression bomb"):
        ex.load(zstd_bomb(cubins[90], 2**28, True) * 50)


def test_a_bomb_behind_a_modest_entry(cubins):
    entry = packing.entry(zstd_bomb(cubins[90], 2**35, False), 90)
    entry = overwritten(overwritten(entry, 40, "<Q", 0x8011), 56, "<Q", 5000)
    with pytest.raises(ex.ExplorerError, match="cannot be unpacked"):
        ex.load(packing.fatbin(overwritten(entry, 16, "<I", len(entry) - 64)))


def test_a_zip_bomb(cubins):
    wheel = packing.wheel({"libk.so": cubins[90] + bytes(10**6)})
    size_in_directory = wheel.index(b"PK\x01\x02") + 24
    with pytest.raises(ex.ExplorerError, match="decompression bomb"):
        ex.load(overwritten(wheel, size_in_directory, "<I", 2**32 - 2))
    with pytest.raises(ex.ExplorerError, match="other than deflate"):
        ex.load(packing.wheel({"libk.so": cubins[90]}, zipfile.ZIP_BZIP2))


def test_endless_nesting_and_endless_headers(cubins, monkeypatch):
    nested = cubins[90]
    for _ in range(limits.DEEPEST_NESTING + 1):
        nested = packing.wheel({"inner": nested})
    with pytest.raises(ex.ExplorerError, match="nested archives"):
        ex.load(nested)
    monkeypatch.setattr(limits, "MOST_HEADERS", 1000)
    with pytest.raises(ex.ExplorerError, match="over 1,000 headers"):
        ex.load(packing.fatbin() * 1001)


def test_a_huge_file_is_not_read(tmp_path):
    with (tmp_path / "sparse").open("wb") as file:
        file.truncate(limits.LARGEST_FILE + 1)
    with pytest.raises(ex.ExplorerError, match="the limit is 8,589,934,592"):
        ex.load(tmp_path / "sparse")


def test_tables_that_overlap_without_end(cubins):
    symbol = struct.pack("<IBBHQQ", 1, 0x12, 0x10, 1, 0, 0)
    cubin = with_section(cubins[90], ".strtab", b"\0" + b"k" * 100_000 + b"\0")
    with pytest.raises(ex.ExplorerError, match="names overlap"):
        ex.load(with_section(cubin, ".symtab", symbol * 5000))


def test_fuzzing():
    outcomes, _ = fuzz.run(first=0, count=500)
    assert min(outcomes[kind] for kind in ("refused", "partial", "whole")) > 50
