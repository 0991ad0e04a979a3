"""Feeds damaged files to the image and table readers, and lists each that crashes, hangs or exhausts memory.

``python -m tests.benchmarks.fuzz`` takes about three minutes on one core. A case's number is its seed.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from tests.faults.fuzzing import READERS, fuzz

CASES = {"dicom": 60_000, "pictures": 20_000, "tables": 10_000}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--readers", nargs="+", choices=READERS, default=list(READERS))
    parser.add_argument("--first", type=int, default=0, help="the number of the first case")
    parser.add_argument("--scale", type=float, default=1, help="a factor on the number of cases")
    options = parser.parse_args()
    found = 0
    for reader in options.readers:
        folder = Path(tempfile.mkdtemp(prefix=f"fuzz-{reader}-"))
        counts, faults = fuzz(reader, folder, range(options.first, options.first + int(CASES[reader] * options.scale)))
        print(f"{reader}: {counts['read']:,} read, {counts['refused']:,} refused, {len(faults):,} faults")
        for fault, name in {fault: name for name, fault in faults.items()}.items():
            print(f"  {counts[fault]} x {fault}, such as {folder / name}")
        found += len(faults)
        if not faults:
            shutil.rmtree(folder)
    return found


if __name__ == "__main__":
    raise SystemExit(bool(main()))
