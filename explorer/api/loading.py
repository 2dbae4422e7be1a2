"""Where libraries come from."""

import os
from pathlib import Path
from typing import TypeAlias

from explorer.api.library import Library
from explorer.arch.targets import Target
from explorer.binary.files import as_path, read_file
from explorer.errors import ExplorerError
from explorer.model.image import Image

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview

_PACKAGE = Path(__file__).resolve().parent.parent


def load(source: Source) -> Library:
    """The kernels of a cubin, from its path or its bytes."""
    if isinstance(source, bytes | bytearray | memoryview):
        return Library("bytes", Image(bytes(source), "The data").kernels)
    if not isinstance(source, str | os.PathLike):
        raise ExplorerError(f"Give a cubin's path or its bytes, not a {type(source).__name__}.")
    path = as_path(source)
    return Library(path.name, _image_at(path).kernels)


def sample(name: str, arch: str | None = None) -> Library:
    """A sample that ships with the package, for one target or for all that it is built for."""
    # A wheel has the samples inside the package, and a checkout beside it.
    folders = (_PACKAGE / "sample_cubins", _PACKAGE.parent / "sample_cubins")
    files: dict[str, dict[Target, Path]] = {}
    for path in next(filter(Path.is_dir, folders), folders[0]).glob("*.sm_*.cubin"):
        stem, target = path.stem.split(".")
        files.setdefault(stem, {})[Target.parse(target)] = path
    if not isinstance(name, str) or name not in files:
        raise ExplorerError(f"There is no sample {name!r}. There are {', '.join(sorted(files))}.")
    built = sorted(files[name])
    chosen = [target for target in built if arch is None or Target.parse(arch).selects(target)]
    if not chosen:
        raise ExplorerError(
            f"The sample {name!r} is not built for {arch}. Choose {', '.join(map(str, built))}."
        )
    return Library(name, [k for target in chosen for k in _image_at(files[name][target]).kernels])


def _image_at(path: Path) -> Image:
    return Image(read_file(path), str(path), path.absolute().parent)
