"""The folder that a job writes to: never one that is in use, or that holds other results."""

from collections.abc import Callable
from pathlib import Path

from filelock import FileLock, Timeout

from monai_reshape import ranks
from monai_reshape.errors import InputError
from monai_reshape.files import is_partial
from monai_reshape.workflows.run_folder import CONFIG, REPORT

LOCK = ".lock"


class OutputFolder:
    """Checks `path` now, but creates it only on `claim`, so that a run that fails its checks leaves nothing behind.

    Args:
        path: the folder.
        resume: accept the folder of an earlier training run. None for a job that cannot resume.
        lean: the run writes no report, and so ends with its predictions.

    Attributes:
        finished: after `claim`, whether the folder holds a run that has ended, and so must stay as it is.
    """

    def __init__(self, path: Path, resume: bool | None = None, lean: bool = False) -> None:
        self.path, self.resume = path, resume
        self.last_file = path / ("predictions.csv" if lean else REPORT)
        self.finished = False
        self._lock = FileLock(path / LOCK, blocking=False)
        ranks.on_first_rank(self._check_unused)

    def claim(self) -> None:
        """Create the folder, and keep other jobs out of it until `finish` or the end of this process."""
        ranks.on_first_rank(self._lock_and_clean)
        self.finished = ranks.gather(self.last_file.exists())[0]

    def finish(self, write: Callable[[], object]) -> None:
        """Run the job's last `write` on rank 0, and give the folder up whether or not that succeeds."""
        try:
            ranks.on_first_rank(write)
        finally:
            self._lock.release()

    def _check_unused(self) -> None:
        if self.path.is_file():
            raise InputError(f"--output_dir {self.path} is a file; name a new folder")
        names = {file.name for file in self.path.glob("*") if file.name != LOCK and not is_partial(file)}
        if names and not (self.resume and CONFIG in names):
            mend = ", or add --resume to continue that run" if self.resume is False and CONFIG in names else ""
            raise InputError(f"{self.path} is not empty, and is never overwritten; choose another --output_dir{mend}")

    def _lock_and_clean(self) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except Timeout:
            raise InputError(f"another job is writing to {self.path}; choose another --output_dir") from None
        except OSError as error:
            raise InputError(f"cannot write to --output_dir {self.path}: {error.strerror}") from error
        self._check_unused()
        for leftover in filter(is_partial, self.path.iterdir()):
            leftover.unlink()
