"""The store of decoded images: each file is decoded once, for all ranks and all runs."""

import hashlib
import json
import os
from collections.abc import Sequence
from math import prod
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from monai_reshape import ranks
from monai_reshape.data.decoding import Preprocessing, decode_all
from monai_reshape.errors import InputError
from monai_reshape.files import write_text
from monai_reshape.radiographs import PIXEL_VERSION

STORE_VERSION = 1
DIGEST_BYTES = 16
RECORD_BYTES = 2 * DIGEST_BYTES  # the digest of the source file's identity, then that of its pixels
BYTES_BETWEEN_COMMITS = 64 * 2**20


def _digest(content: bytes | memoryview) -> bytes:
    return hashlib.sha256(content).digest()[:DIGEST_BYTES]


def _identity(file: Path) -> bytes | InputError:
    try:
        status = file.stat()
    except OSError as error:
        return InputError(f"{file}: {error.strerror}")
    # The change time also catches an edit that restores the modification time.
    return _digest(repr((str(file), status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode())


class ImageCache:
    """Preprocessed images in one memory-mapped file of 16-bit levels. Constructing it decodes what is not there yet.

    Each preprocessing has its own store, which only grows: pixels are appended and synced, and only then indexed. A
    killed build therefore resumes, a second job waits for the first, and readers need no lock. A changed file gets a
    new entry. The store holds no file name and no tag.

    Args:
        files: the images.
        preprocessing: a deterministic, thread-safe function from a path to an image (channels, rows, columns) of one
            fixed shape in [0, 1], such as ``LoadRadiograph(size=256)``.
        cache_dir: where the stores live.
        key: text that changes whenever the preprocessing does; by default its `repr`.

    Attributes:
        fingerprints: for each file, a hex digest of its preprocessed pixels.

    Raises:
        InputError: listing every file that cannot be read.
    """

    def __init__(
        self, files: Sequence[str | Path], preprocessing: Preprocessing, cache_dir: str | Path, key: str | None = None
    ) -> None:
        key = repr(preprocessing) if key is None else key
        if " at 0x" in key:
            raise InputError(f"{key} does not show its options; pass a `key` that changes whenever they do")
        self.folder = Path(cache_dir) / _digest(repr((STORE_VERSION, PIXEL_VERSION, key)).encode()).hex()
        self._pixels, self._index, self._shape = (self.folder / name for name in ("pixels", "index", "shape.json"))
        paths = [Path(file).absolute() for file in files]
        identities = [_identity(path) for path in paths]
        failures = [identity for identity in identities if isinstance(identity, InputError)]
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # these are patients' images
            with self._wait_for_lock():
                entries = self._recover()
                new = {
                    identity: path
                    for identity, path in zip(identities, paths, strict=True)
                    if isinstance(identity, bytes) and identity not in entries
                }
                if new:
                    failures += self._append(new, preprocessing)
                    entries = self._recover()
        except OSError as error:
            raise InputError(f"cannot write the cache in {cache_dir}: {error.strerror}; set --cache_dir") from error
        if failures:
            raise InputError(
                f"{len(failures)} of {len(paths)} images cannot be read; mend them or take them out of the table:\n  "
                + "\n  ".join(map(str, failures))
            )
        found = [entries[identity] for identity in identities if isinstance(identity, bytes)]
        self._rows = np.array([row for row, _ in found], dtype=np.int64)
        self.fingerprints = [fingerprint.hex() for _, fingerprint in found]

    def __len__(self) -> int:
        return len(self._rows)

    def levels(self, positions: Sequence[int] | np.ndarray) -> np.ndarray:
        """Return the files at these positions as uint16 (N, channels, rows, columns)."""
        rows = self._rows[positions]
        # Mapped anew for each batch: a lasting map would count every page ever read as this process's memory.
        return np.memmap(self._pixels, np.uint16, "r", shape=(rows.max() + 1, *self.shape))[rows]

    def _wait_for_lock(self) -> FileLock:
        lock = FileLock(self.folder / "lock")
        try:
            with lock.acquire(timeout=5):
                pass
        except Timeout:
            ranks.say(f"Waiting for another process that is filling the cache in {self.folder}")
        return lock

    def _recover(self) -> dict[bytes, tuple[int, bytes]]:
        """Cut off whatever a killed build left unfinished, and return {identity: (row, fingerprint)}."""
        self._pixels.touch()
        self._index.touch()
        self.shape = tuple(json.loads(self._shape.read_text())) if self._shape.exists() else ()
        row_bytes = 2 * prod(self.shape)
        index = self._index.read_bytes() if self.shape else b""
        rows = min(len(index) // RECORD_BYTES, self._pixels.stat().st_size // row_bytes)
        os.truncate(self._index, rows * RECORD_BYTES)
        os.truncate(self._pixels, rows * row_bytes)
        records = (index[row * RECORD_BYTES : (row + 1) * RECORD_BYTES] for row in range(rows))
        return {record[:DIGEST_BYTES]: (row, record[DIGEST_BYTES:]) for row, record in enumerate(records)}

    def _append(self, files: dict[bytes, Path], preprocessing: Preprocessing) -> list[InputError]:
        failures = []
        records: list[bytes] = []
        with self._pixels.open("ab") as pixels, self._index.open("ab") as index:

            def commit() -> None:
                pixels.flush()
                os.fsync(pixels.fileno())
                index.write(b"".join(records))
                index.flush()
                records.clear()

            decoded = decode_all(list(files.values()), preprocessing, "Caching")
            for (identity, path), levels in zip(files.items(), decoded, strict=True):
                if isinstance(levels, InputError):
                    failures.append(levels)
                    continue
                self._check_shape(path, levels.shape)
                content = levels.tobytes()
                pixels.write(content)
                records.append(identity + _digest(content))
                if len(records) * len(content) >= BYTES_BETWEEN_COMMITS:
                    commit()
            commit()
        return failures

    def _check_shape(self, path: Path, shape: tuple[int, ...]) -> None:
        if not self.shape:
            self.shape = shape
            write_text(self._shape, json.dumps(shape))
        if shape != self.shape:
            raise InputError(f"{path} becomes {shape} but earlier images became {self.shape}; give a fixed size")
