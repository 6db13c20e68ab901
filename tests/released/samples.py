"""What each release stored; `make_samples.py` wrote it."""

import tarfile
from pathlib import Path


def unpack(release, folder):
    with tarfile.open(Path(__file__).with_name(f"{release}.tar.xz")) as archive:
        archive.extractall(folder / release, filter="data")
    return folder / release
