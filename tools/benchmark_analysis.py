"""The whole analysis of large kernels, against the time that nvdisasm takes to read them."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import explorer as ex
from explorer.analysis.dependencies import all_edges
from explorer.model.code import Code
from explorer.model.image import BaseCode
from explorer.present.story import story_of
from tools import vendor
from tools.large_kernel import SECTIONS, generated_cubin

_REPEATS = 3
_MOST_GROWTH = 1.5


def _analysis_seconds(kernel: BaseCode) -> float:
    """From its text to operands, flow, loops, liveness, every edge, chains, banks and findings."""
    fresh = BaseCode(kernel.image, kernel.entry, kernel.target)
    kernel.image._texts[fresh] = kernel.texts
    fresh.source = kernel.source  # a matter of loading
    start = time.perf_counter()
    all_edges(code := Code(fresh))
    story_of(code, None)
    return time.perf_counter() - start


def _nvdisasm_seconds(kernel: BaseCode, folder: Path) -> tuple[float, float]:
    """To read just this kernel from its cubin; and as bare words, which skips labels and flow."""
    (cubin := folder / "k.cubin").write_bytes(Code(kernel).cubin_bytes())
    (words := folder / "k.bin").write_bytes(kernel.words.tobytes())
    number = next(each.number for each in kernel.image.cubin.kernels if each.name == kernel.name)
    start = time.perf_counter()
    vendor.run("nvdisasm", "-c", "-fun", str(number), cubin)
    middle = time.perf_counter()
    vendor.run("nvdisasm", "-b", f"SM{kernel.target.sm}{kernel.target.suffix}", words)
    return middle - start, time.perf_counter() - middle


def _measure(file: Path, folder: Path) -> tuple[float, float]:
    """The largest kernel's ratio to nvdisasm, and its seconds an instruction."""
    kernels = (each for each in ex.load(file)._catalog.kernels() if each.target.sm >= 75)
    kernel = max(kernels, key=len)
    runs = [
        (_analysis_seconds(kernel), *_nvdisasm_seconds(kernel, folder)) for _ in range(_REPEATS)
    ]
    ours, theirs, bare = map(statistics.median, zip(*runs, strict=True))
    print(
        f"{file.name}, {len(kernel):,} instructions: {ours:.2f} s, {ours / theirs:.2f} times "
        f"nvdisasm's {theirs:.2f} s ({ours / bare:.2f} times its {bare:.2f} s for bare words); "
        f"{1e6 * ours / len(kernel):.0f} µs an instruction",
        flush=True,
    )
    return ours / theirs, ours / len(kernel)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "files", type=Path, nargs="*", help="the largest kernel of each is timed too"
    )
    files = parser.parse_args().files
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        sizes = [_measure(generated_cubin(folder, SECTIONS // part), folder) for part in (4, 2, 1)]
        ratios = [sizes[-1][0], *(_measure(file, folder)[0] for file in files)]
    growth = sizes[-1][1] / sizes[0][1]
    print(f"Four times the instructions take {growth:.2f} times as long each.")
    raise SystemExit(max(ratios) > 1 or growth > _MOST_GROWTH)


if __name__ == "__main__":
    main()
