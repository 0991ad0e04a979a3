"""The labelled images of a job, and what its results must say about them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from monai_reshape import ranks
from monai_reshape.data import ImageCache
from monai_reshape.workflows.question import Question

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
