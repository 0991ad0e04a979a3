"""The names of the files in a run folder, for all that write or read one."""

from pathlib import Path

from monai_reshape.errors import InputError

CONFIG = "config.yaml"
SPLITS = "splits.csv"
IMAGES = "images.csv"
CHECKPOINT = "checkpoint.pt"
MODEL = "model.pt"
RESPONSE = "response.pt"
LABEL_RANKS = "label_ranks.csv"
OPERATING_POINT = "operating_point.json"
BREASTS = "breasts.csv"
PREDICTIONS = "predictions.csv"
MARKS = "marks.csv"
METRICS = "metrics.json"
REPORT = "report.html"  # written last


def decided_table(folder: Path) -> Path:
    """Return the table with a row for each decision: a run that decides by breast is judged by breast."""
    return folder / (BREASTS if (folder / BREASTS).is_file() else PREDICTIONS)


def damaged(path: str | Path) -> InputError:
    """Return the error for a stored file that cannot be read."""
    return InputError(f"{path} is damaged; restore the file that training wrote")
