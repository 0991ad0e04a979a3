"""The generated cohort that a bundle trains on when it is given no data."""

from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from monai_reshape import ranks
from monai_reshape.data import write_mammogram_phantoms, write_phantoms
from monai_reshape.data.phantoms import FINDING
from monai_reshape.workflows.cohorts.cohort import Cohort
from monai_reshape.workflows.cohorts.reading import read_cohort
from monai_reshape.workflows.options.shared import LabelledImageOptions
from monai_reshape.workflows.question import Question

PHANTOMS: dict[str, tuple[Callable[[Path], Path], str]] = {
    "chest": (write_phantoms, FINDING),
    "breast": (write_mammogram_phantoms, "Malignant"),
}
SYNTHETIC = "These images are SYNTHETIC phantoms. The results show that the code runs, and nothing about real patients."


def phantom_cohort(options: LabelledImageOptions, organ: str, question: Question) -> Cohort:
    """Return the images of a demonstration."""
    labels = _phantoms(options.cache_dir / f"{organ}-phantoms", PHANTOMS[organ][0])
    ranks.say(f"No --dataset_dir was given, so this is a demonstration on the files in {labels.parent}")
    cohort = read_cohort(options, labels.parent, [labels], question)
    cohort.note(SYNTHETIC)
    return cohort


def _phantoms(folder: Path, write: Callable[[Path], Path]) -> Path:
    with FileLock(folder.with_suffix(".lock")):
        # The table is written last, so it marks a complete set.
        return folder / "labels.csv" if (folder / "labels.csv").exists() else write(folder)
