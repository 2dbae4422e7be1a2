"""Loading against cuobjdump, as ratios in one run. Each of our times is from a new process."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import explorer as ex
from explorer.sass import cache, nvdisasm
from tools import vendor

_TABLE_RATIO, _KERNEL_RATIO, _MEMORY_MB, _GROWTH = 50, 3, 1500, 1.5
_REPEATS = 5

# A notebook imports once, so the imports are timed apart.
_CHILD = """
import json, re, sys, time
begun = time.perf_counter()
import explorer as ex, pandas
path, *given = sys.argv[1:]
start = time.perf_counter()
{work}
end = time.perf_counter()
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1000
print(json.dumps(dict(seconds=end - start, imports=start - begun, peak_mb=peak, result=result)))
"""
_EVERY_NTH_CUBIN = """
library = ex.load(path)
kept = library._catalog.images = library._catalog.images[:: int(given[0])]
loaded = time.perf_counter()
result = len(library.table()), sum(each.payload.size for each in kept), time.perf_counter() - loaded
"""


def _ours(work: str, *arguments: object, **variables: str) -> dict[str, Any]:
    command = [sys.executable, "-c", _CHILD.format(work=work), *map(str, arguments)]
    return dict(json.loads(subprocess.check_output(command, env=os.environ | variables)))


def _cuobjdump_seconds(*arguments: str | Path) -> float:
    start = time.perf_counter()
    vendor.run("cuobjdump", *arguments)
    return time.perf_counter() - start


def _report(line: str, met: bool) -> bool:
    print(f"{'ok  ' if met else 'MISS'} {line}", flush=True)
    return met


def _table(file: Path, arch: str) -> bool:
    runs = [_ours("result = len(ex.load(path).table(*given))", file, arch) for _ in range(_REPEATS)]
    ours = statistics.median(run["seconds"] for run in runs)
    theirs = _cuobjdump_seconds("-sass", "-arch", arch, file)
    return _report(
        f"{file.name}, load and table({arch}) of {runs[0]['result']:,} kernels: {ours:.3f} s; "
        f"cuobjdump -sass -arch {theirs:.1f} s, {theirs / ours:.0f} times as long",
        theirs / ours >= _TABLE_RATIO,
    )


def _one_kernel(file: Path, arch: str) -> bool:
    table = ex.load(file).table(arch).drop_duplicates("name", keep=False)
    name = table.sort_values("instructions").name.iloc[len(table) // 2]
    work, cold, warm, theirs = "result = len(ex.load(path).kernel(*given).table())", [], [], []
    for _ in range(_REPEATS):
        with tempfile.TemporaryDirectory() as folder:
            script = Path(folder, "nvdisasm")
            script.write_text(
                f'#!/bin/sh\necho >>"$0.runs"\nexec "{nvdisasm.find_nvdisasm()}" "$@"'
            )
            script.chmod(0o755)
            variables = {cache.FOLDER_VARIABLE: folder, nvdisasm.PATH_VARIABLE: str(script)}
            cold.append(_ours(work, file, name, arch, **variables))
            warm.append(_ours(work, file, name, arch, **variables))
            runs = len(script.with_suffix(".runs").read_text())
        theirs.append(_cuobjdump_seconds("-sass", "-arch", arch, "-fun", name, file))
    first, second = (statistics.median(run["seconds"] for run in each) for each in (cold, warm))
    peer, imports = statistics.median(theirs), statistics.median(run["imports"] for run in cold)
    return _report(
        f"{file.name}, load to one kernel's table(): {first:.2f} s, {first / peer:.2f} times "
        f"cuobjdump -sass -arch -fun ({(first + imports) / peer:.2f} with imports); "
        f"again {second:.2f} s, with {runs - 1} runs of nvdisasm",
        first / peer <= _KERNEL_RATIO and runs == 1,
    )


def _whole(file: Path) -> bool:
    """Every fourth cubin is a library of the same make-up and a quarter of the size."""
    quarter, whole = (_ours(_EVERY_NTH_CUBIN, file, step) for step in (4, 1))
    (_, small, short), (kernels, large, long) = quarter["result"], whole["result"]
    growth = (long / large) / (short / small)
    return _report(
        f"{file.name}, all {kernels:,} kernels ({large / 1e9:.1f} GB unpacked): "
        f"{whole['seconds']:.1f} s, peak {whole['peak_mb']:.0f} MB, "
        f"{growth:.2f} times the time per byte of a quarter of it",
        whole["peak_mb"] < _MEMORY_MB and growth < _GROWTH,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the nvidia-cublas wheel is installed")
    parser.add_argument("--arch", default="sm_90")
    given = parser.parse_args()
    blas, lt = (next(given.folder.rglob(f"{name}.so.*")) for name in ("libcublas", "libcublasLt"))
    nvjpeg = vendor.installed_file("nvidia-nvjpeg", "libnvjpeg.so*")
    met = [
        _table(nvjpeg, given.arch),
        _one_kernel(blas, given.arch),
        _whole(lt),
        _table(blas, given.arch),
    ]
    raise SystemExit(not all(met))


if __name__ == "__main__":
    main()
