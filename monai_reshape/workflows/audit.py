"""``audit.yaml``: a run's images that deserve a second look."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from monai.engines import Evaluator

from monai_reshape.data import BatchLoader, CachedImages, ImageCache
from monai_reshape.data.duplicates import copies_across_splits, sketches
from monai_reshape.data.samplers import own_shard
from monai_reshape.errors import InputError
from monai_reshape.handlers import ResponseScoreHandler
from monai_reshape.reports.audit import write_audit
from monai_reshape.run_files import LABEL_RANKS
from monai_reshape.tables import parse_numbers, read_table, write_table
from monai_reshape.workflows.cohorts.cohort import Cohort
from monai_reshape.workflows.options import option
from monai_reshape.workflows.options.trained_run import StoredRunOptions
from monai_reshape.workflows.options.values import path, whole
from monai_reshape.workflows.output_folder import OutputFolder
from monai_reshape.workflows.run_folder import RunFolder


@dataclass(frozen=True)
class AuditOptions(StoredRunOptions):
    """The options of ``audit.yaml``."""

    cache_dir: Path = option(path)
    pictures: int = option(whole(1, 1000))


def audit_cohort(options: AuditOptions, run: RunFolder) -> Cohort:
    """Return all of the run's images."""
    images, folder = run.images(), options.dataset_dir or Path(run.config["dataset_dir"])
    if not any((folder / image).exists() for image in images["image"]):
        raise InputError(f"the run's images are not in {folder}; say where they are with --dataset_dir")
    return Cohort(folder, images, run.question, list(run.config["notices"]), from_run=True)


def shuffled_loader(dataset: CachedImages, batch_size: int) -> BatchLoader:
    """Go once through this rank's share in a fixed random order, so that any stretch stands for the whole."""
    order = np.random.default_rng(0).permutation(len(dataset))
    return BatchLoader(dataset, batch_size, order[own_shard(dataset)].tolist())


def audit_run(
    options: AuditOptions,
    run: RunFolder,
    output: OutputFolder,
    cohort: Cohort,
    cache: ImageCache,
    evaluator: Evaluator,
    by_label: ResponseScoreHandler,
    by_image: ResponseScoreHandler,
) -> None:
    """Run `evaluator` with the two handlers, and write ``review.csv``, ``duplicates.csv`` and ``review.html``."""
    cohort.note_changed_pixels(cache)
    dataset = CachedImages(cache, cohort.labels)
    output.claim()
    evaluator.run()
    if not by_image.listening:
        cohort.note("This network's features cannot be read, so labels and images are not ranked.")

    def write() -> None:
        review = cohort.images[["image", "patient", "split"]].assign(label=_label_names(cohort))
        if by_image.listening:
            unusual = by_image.table().set_index("index")
            review["label_rank"] = _label_ranks(run, cohort, by_label.table().set_index("index")["rank"])
            review["image_rank"], review["response"] = unusual["rank"], unusual["score"]
        in_order = BatchLoader(dataset, options.batch_size, range(len(dataset)))
        pairs = copies_across_splits(sketches(batch["image"] for batch in in_order), review["split"])
        write_table(output.path / "review.csv", review.sort_values("label_rank") if by_image.listening else review)
        write_table(output.path / "duplicates.csv", _pair_table(review, pairs))
        page = output.path / "review.html"
        write_audit(page, review, pairs, lambda row: dataset[row]["image"][0].numpy(), options.pictures, cohort.notices)
        print(f"{len(pairs):,} of {len(review):,} images have a copy in another split.\nReview: {page}", flush=True)

    output.finish(write)


def _label_names(cohort: Cohort) -> np.ndarray:
    return np.array(cohort.question.classes or ["negative", "positive"])[cohort.labels]


def _label_ranks(run: RunFolder, cohort: Cohort, final: pd.Series) -> pd.Series:
    """Training images take their rank from the early epochs, since the final network has memorised their labels."""
    found = final.reindex(cohort.images.index)
    if (run.path / LABEL_RANKS).exists():
        table = read_table(run.path / LABEL_RANKS)
        early = pd.Series(parse_numbers(table, "rank"), index=table["image"].to_numpy())
        found = cohort.images["image"].map(early).fillna(found)
    else:
        cohort.note(f"The run has no {LABEL_RANKS}, so the training labels are judged by the final network alone.")
    # Within each label, or the rarer one, which always looks more doubtful, would fill the top of the list.
    return found.groupby([cohort.within("train"), cohort.labels]).rank(pct=True)


def _pair_table(review: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    rows = review[["image", "patient", "split", "label"]]
    first, second = (rows.iloc[pairs[side]].reset_index(drop=True) for side in ("first", "second"))
    return pd.concat([first, second.add_prefix("copy_"), pairs["similarity"]], axis=1)
