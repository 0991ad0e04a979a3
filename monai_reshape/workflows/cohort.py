"""From options to the labelled images of a run, with their patients and splits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock

from monai_reshape import ranks
from monai_reshape.data import ImageCache, write_mammogram_phantoms, write_phantoms
from monai_reshape.data.splits import check_both_classes, fold_by_patient, split_by_patient
from monai_reshape.errors import InputError, listing
from monai_reshape.tables import find_column, load_manifest
from monai_reshape.workflows.identities import Identities, join_patients
from monai_reshape.workflows.options import BreastColumns, LabelledImageOptions
from monai_reshape.workflows.question import Question
from monai_reshape.workflows.train_options import ClassifierOptions, LocalizationOptions, TrainOptions

PHANTOMS: dict[str, tuple[Callable[[Path], Path], str]] = {
    "chest": (write_phantoms, "Opacity"),
    "breast": (write_mammogram_phantoms, "Malignant"),
}
SYNTHETIC = "These images are SYNTHETIC phantoms. The results show that the code runs, and nothing about real patients."
CHANGED_PIXELS = "{:,} of the run's images no longer have the pixels that they had in training."
IDS_NOT_COMPARED = "Patient ids could not be compared with those of training; make sure that these are other people."


@dataclass
class Cohort:
    """Labelled images.

    Attributes:
        folder: where the images are.
        images: one row each: ``image`` (relative to `folder`), ``patient``, ``split``, ``label`` (1 is the positive
            class), and the table's other columns. Several classes add ``class_index``, a benign finding
            ``benign_label``, and mammograms ``exam`` and ``breast``.
        question: what is being decided.
        notices: what a reader of the results must know.
        table_notes: how the label table was read.
        named_patients: whether the patient ids are the table's own, which can be compared with another table's.
        redraw: draws the split again; None if the table gave one.
        from_run: whether these are a stored run's own images, which then have a ``fingerprint``.
        lesions: the outlines that come with these images, if ``--lesions`` names none.
    """

    folder: Path
    images: pd.DataFrame
    question: Question
    notices: list[str] = field(default_factory=list)
    table_notes: list[str] = field(default_factory=list)
    named_patients: bool = False
    from_run: bool = False
    redraw: Callable[[], None] | None = None
    lesions: Path | None = None

    @property
    def files(self) -> list[Path]:
        return [self.folder / image for image in self.images["image"]]

    @property
    def labels(self) -> np.ndarray:
        """What the network learns: the class index, or else the 0/1 label."""
        return self.images["class_index" if self.question.classes else "label"].to_numpy()

    @property
    def finding_labels(self) -> np.ndarray:
        """What a localising network learns: a 0/1 column for each of its maps."""
        return self.images[["label", *["benign_label"] * bool(self.question.benign)]].to_numpy()

    @property
    def breasts(self) -> np.ndarray:
        """A number for each image's breast."""
        return pd.factorize(self.images["breast"])[0]

    @property
    def cases(self) -> pd.DataFrame:
        """The images, each with the label of the unit that it belongs to."""
        if self.question.unit != "breast":
            return self.images
        return self.images.assign(label=self.images.groupby(self.question.unit)["label"].transform("max"))

    def within(self, *splits: str) -> np.ndarray:
        """Return the mask of the images in these splits."""
        return self.images["split"].isin(splits).to_numpy()

    @property
    def noun(self) -> str:
        """What messages call the `images`."""
        return "rows" if self.question.unit == "row" else "images"

    def keep(self, kept: np.ndarray | pd.Series) -> None:
        """Drop the images outside the mask `kept`."""
        self.images = self.images[kept].reset_index(drop=True)

    def keep_for_testing(self) -> None:
        """Make all images the test split or, if the table has a test split among others, only those."""
        if "split" in self.images and self.within("test").any() and not self.within("test").all():
            self.keep(self.within("test"))
            self.note(f"The table has its own split, so its {len(self.images):,} test {self.noun} are evaluated.")
        self.images["split"] = "test"

    def split_with(self, draw: Callable[[], None]) -> "Cohort":
        """Call `draw`, which fills in ``split``, and keep it as `redraw` unless the table has a split of its own."""
        self.redraw = None if "split" in self.images else draw
        draw()
        return self

    def note_changed_pixels(self, cache: ImageCache) -> None:
        """For a stored run's own images, say how many differ from what training saw."""
        if changed := int((self.images["fingerprint"] != cache.fingerprints).sum()):
            self.note(CHANGED_PIXELS.format(changed))

    def note(self, notice: str) -> None:
        """Print `notice`, and keep it for the report."""
        if notice not in self.notices:
            self.notices.append(notice)
        ranks.say(notice)


def read_cohort(
    options: LabelledImageOptions, folder: Path, labels: Sequence[Path] | None, question: Question
) -> Cohort:
    """Read a label table, or a folder per class, and find which images belong together."""
    images = load_manifest(folder, labels, question.target, **options.for_reader())
    notes, guessed = images.attrs["notes"], images.attrs["patients_guessed"]
    images.attrs = {"source": "the label table"}
    cohort = Cohort(folder, images, question, table_notes=notes, named_patients="patient" in images)
    for note in notes:
        ranks.say(f"Labels: {note}")
    images["label"] = question.labels(images["label"])
    if question.classes:
        each = [load_manifest(folder, labels, name, **options.for_reader()) for name in question.classes]
        images["class_index"] = _class_indices(images, each, question.classes)
    if question.benign:
        _add_benign_labels(cohort, options, labels)
    identities = Identities(folder, images, cohort.note)
    identities.add_patients(guessed, options.exam_column if isinstance(options, BreastColumns) else None)
    if question.unit == "breast" and isinstance(options, BreastColumns):
        identities.add_breasts(options)
        if mixed := int((images.groupby("breast")["label"].nunique() > 1).sum()):
            cohort.note(f"{mixed:,} breasts have both positive and negative views; they count as positive.")
    for column in options.subgroups or ():
        find_column(images, (), given=column, option="--subgroups")
    return cohort


def _add_benign_labels(cohort: Cohort, options: LabelledImageOptions, labels: Sequence[Path] | None) -> None:
    try:
        benign = load_manifest(cohort.folder, labels, cohort.question.benign or [], **options.for_reader())
    except InputError as error:
        if isinstance(options, TrainOptions):
            raise InputError(f"--benign: {error}") from None
        cohort.note(f"These labels do not say which images are {cohort.question.findings[1]}, so that is not judged.")
    else:
        cohort.images["benign_label"] = cohort.images["image"].isin(benign.loc[benign["label"], "image"]).astype(int)


def _class_indices(images: pd.DataFrame, manifests: list[pd.DataFrame], classes: list[str]) -> np.ndarray:
    members = np.array([images["image"].isin(each.loc[each["label"], "image"]) for each in manifests])
    if unclear := images.loc[members.sum(0) != 1, "image"].tolist():
        raise InputError(
            f"each image must be in exactly one of --classes {classes}, but these are in none or several: "
            f"{listing(unclear)}; add the missing class, or leave those rows out with --where"
        )
    return members.argmax(0)


def training_cohort(options: TrainOptions) -> Cohort:
    """Return the checked and split images of a training run; phantoms if no data was given."""
    organ = "breast" if options.unit == "breast" else "chest"
    finding = PHANTOMS[organ][1]
    localizes = isinstance(options, LocalizationOptions)
    benign = options.benign if isinstance(options, LocalizationOptions) else None
    question = Question(options.target or [finding], options.positive, options.classes, options.unit, benign)
    if options.dataset_dir:
        cohort = read_cohort(options, options.dataset_dir, options.labels, question)
    else:
        cohort = phantom_cohort(options, organ, question)
        cohort.lesions = cohort.folder / "lesions.csv" if localizes else None
    return cohort.split_with(lambda: _split(cohort, options))


def keep_copies_together(cohort: Cohort, cache: ImageCache) -> Cohort:
    """Count patients who share an identical image as one, and split again. A table's own split is only reported on."""
    images, pixels = cohort.images, pd.Series(cache.fingerprints)
    if cohort.redraw:
        joined = join_patients(images["patient"], pixels)
        if count := images["patient"].nunique() - joined.nunique():
            cohort.note(f"{count:,} patients share an identical image with another, and count as that one.")
            cohort.images = images.assign(patient=joined).drop(columns="split")
            cohort.redraw()
    elif copies := images.loc[images["split"].groupby(pixels).transform("nunique") > 1, "image"].tolist():
        cohort.note(
            f"Identical images are in more than one split, so the results may be too good: {listing(copies)}. "
            "Take the copies out of the table, or draw a new split with --split_column none."
        )
    return cohort


def draw_splits(images: pd.DataFrame, options: ClassifierOptions) -> pd.Series:
    """Return each image's split, as the fractions or the fold ask."""
    if not options.folds:
        return split_by_patient(images, options.fractions, options.split_seed)
    if "split" in images:
        raise InputError("--folds would replace the table's own split; to allow that, add --split_column none")
    tested = fold_by_patient(images, options.folds, options.split_seed) == options.fold
    # The fractions stay shares of all patients, and each fold draws other validation patients.
    shares = {name: share * options.folds / (options.folds - 1) for name, share in options.fractions.items()}
    splits = images.assign(split=np.where(tested, "test", "train"))
    return split_by_patient(splits, shares | {"test": 0}, options.split_seed + options.fold + 1)


def _split(cohort: Cohort, options: TrainOptions) -> None:
    cohort.images["split"] = draw_splits(cohort.images.assign(label=cohort.labels), options)
    check_both_classes(cohort.cases)
    learnt = set(cohort.labels[cohort.within("train")])
    if absent := [name for index, name in enumerate(options.classes or ()) if index not in learnt]:
        raise InputError(f"no patient with {listing(absent)} is left for training; add patients, or merge classes")
    check_and_show_splits(cohort)


def check_and_show_splits(cohort: Cohort) -> None:
    """Print each split's size, if every process gets a validation image."""
    if (count := cohort.within("validation").sum()) < ranks.world_size():
        raise InputError(
            f"{count} validation {cohort.noun} are too few for {ranks.world_size()} processes; start fewer"
        )
    for split, rows in sorted(cohort.images.groupby("split"), key=lambda item: -len(item[1])):
        patients, positives = rows["patient"].nunique(), rows["label"].sum()
        ranks.say(f"{split:>12}: {len(rows):,} {cohort.noun} of {patients:,} patients, {positives:,} positive")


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
