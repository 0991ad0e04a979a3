"""A study in which several readers read the same cases, perhaps in several modalities."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from monai_reshape.errors import InputError, check_rate, did_you_mean, listing
from monai_reshape.stats.detection.axes import canonical
from monai_reshape.stats.detection.curves import DetectionCurve, detection_curve
from monai_reshape.stats.detection.matched import MatchedMarks, finite
from monai_reshape.stats.detection.merit import AREA_CURVES, figure_name, figure_of_merit
from monai_reshape.stats.effects import Effect, Sampling
from monai_reshape.stats.inputs import as_labels
from monai_reshape.stats.readers.comparison import (
    ModalityComparison,
    compare_modalities,
    mean_of_readers,
    or_components,
)
from monai_reshape.stats.readers.inference import analysis_name, jackknife_deviations
from monai_reshape.stats.readers.power import Pilot, SampleSize
from monai_reshape.stats.readers.standalone import MatchedSpecificity, ModelComparison, compare_model, match_specificity

Paradigm = Literal["ROC", "FROC"]


class ReaderStudy:
    """Readings of one set of cases, and the tests that generalise from them to other readers and cases.

    Load one with `from_csv`, `from_jafroc` or `from_ratings`, or pass readings from `match_marks`. Wherever a method
    takes a `figure` of merit, the default is `Wilcoxon` (the AUC) for an ROC study and `wAFROC` for an FROC study.

    Args:
        readings: For each `(modality, reader)`, the marks on all cases. A standalone model counts as a reader.
        paradigm: `ROC` if each reading rates each case once, `FROC` if it marks what it finds.

    Example:
        >>> ratings = [[[1, 2, 3, 2, 5, 4], [2, 1, 4, 3, 3, 5]], [[1, 2, 1, 4, 5, 4], [1, 1, 3, 3, 4, 5]]]
        >>> study = ReaderStudy.from_ratings(ratings, labels=[0, 0, 0, 1, 1, 1], modalities=["alone", "aided"])
        >>> study.figures_of_merit().round(3).tolist()
        [[0.833, 0.778], [1.0, 0.944]]
        >>> round(study.compare().differences["alone", "aided"].value, 3)
        -0.167
    """

    def __init__(self, readings: Mapping[tuple[str, str], MatchedMarks], paradigm: Paradigm = "FROC") -> None:
        if not readings:
            raise InputError("a reader study needs at least one reading")
        self.readings = {(str(modality), str(reader)): marks for (modality, reader), marks in readings.items()}
        self.paradigm: Paradigm = "ROC" if canonical(paradigm, ("ROC", "FROC"), "paradigm") == "ROC" else "FROC"
        self.modalities, self.readers = (list(dict.fromkeys(names)) for names in zip(*self.readings, strict=True))
        first, *others = self.readings.values()
        self.lesion_counts, self.diseased = first.lesion_counts, first.diseased
        if not all(np.array_equal(other.lesion_counts, self.lesion_counts) for other in others):
            raise InputError("every reading must be of the same cases, in the same order and with the same lesions")

    @classmethod
    def from_csv(
        cls, truth: str | Path, marks: str | Path | None = None, paradigm: Paradigm | None = None
    ) -> "ReaderStudy":
        """Read tidy tables.

        Args:
            truth: `case, lesion, weight` with a row for each lesion, and `lesion` empty for a normal case; or
                `case, label`.
            marks: `modality, reader, case, lesion, rating` with a row for each mark, and `lesion` empty for a mark on
                no lesion. An ROC study needs no `lesion`, and one modality no `modality`. Leave `marks` out if `truth`
                is one table of `modality, reader, case, label, rating`.
            paradigm: Needed only for FROC data that could be an ROC study with ratings missing.
        """
        from monai_reshape.stats.readers.loading import read_tidy  # pandas is slow to import

        return cls(*read_tidy(truth, marks, paradigm))

    @classmethod
    def from_jafroc(cls, path: str | Path, paradigm: Paradigm | None = None) -> "ReaderStudy":
        """Read a JAFROC workbook in the old or the new format. `paradigm` is as for `from_csv`."""
        from monai_reshape.stats.readers.jafroc import read_jafroc

        return cls(*read_jafroc(path, paradigm))

    @classmethod
    def from_ratings(
        cls,
        ratings: ArrayLike,
        labels: ArrayLike,
        modalities: Sequence[str] | None = None,
        readers: Sequence[str] | None = None,
    ) -> "ReaderStudy":
        """Make an ROC study of `(modalities, readers, cases)` ratings. Names default to "1", "2", ..."""
        values, diseased = finite("ratings", ratings), as_labels(labels)
        if values.ndim != 3 or values.shape[2] != len(diseased):
            raise InputError(f"ratings must be shaped (modalities, readers, {len(diseased)} cases), got {values.shape}")
        names = [
            [str(name) for name in (range(1, count + 1) if given is None else given)]
            for given, count in zip((modalities, readers), values.shape, strict=False)
        ]
        if any(not len(set(given)) == len(given) == count for given, count in zip(names, values.shape, strict=False)):
            raise InputError(f"give a different name to each of the {values.shape[:2]} modalities and readers")
        normal, ill = np.flatnonzero(~diseased), np.flatnonzero(diseased)
        readings = (MatchedMarks(len(row), normal, row[normal], ill, row[ill]) for row in np.concatenate(list(values)))
        return cls(dict(zip(product(names[0], names[1]), readings, strict=True)), "ROC")

    def select(self, modalities: Iterable[str] | None = None, readers: Iterable[str] | None = None) -> "ReaderStudy":
        """Return the study of only these modalities and readers, in this order."""
        keys = product(
            self.modalities
            if modalities is None
            else [_known(name, self.modalities, "modality") for name in modalities],
            self.readers if readers is None else [_known(name, self.readers, "reader") for name in readers],
        )
        return type(self)({key: self.readings[key] for key in keys if key in self.readings}, self.paradigm)

    def figures_of_merit(self, figure: str | None = None) -> NDArray[np.float64]:
        """Return a `(modalities, readers)` table of one of `FIGURES_OF_MERIT`."""
        name = self.figure_name(figure)
        return np.array([[figure_of_merit(marks, name) for marks in row] for row in self.crossed()])

    def mean_figures(
        self,
        figure: str | None = None,
        readers: Sampling = "random",
        cases: Sampling = "random",
        confidence: float = 0.95,
    ) -> dict[str, Effect]:
        """Return each modality's mean over the readers, with its interval. The arguments are those of `compare`."""
        analysis = analysis_name(readers, cases)
        self._check_size(analysis, self.readers)
        rows = zip(self.modalities, *jackknife_deviations(self.crossed(), self.figure_name(figure)), strict=True)
        check_rate("confidence", confidence)
        return {name: mean_of_readers(figures, deviations, analysis, confidence) for name, figures, deviations in rows}

    def curve(self, modality: str, reader: str, kind: str | None = None) -> DetectionCurve:
        """Return one reading's operating points, of a kind that `detection_curve` knows."""
        return detection_curve(self._reading(modality, reader), kind or AREA_CURVES[self.figure_name(None)])

    def compare(
        self,
        figure: str | None = None,
        method: Literal["OR", "DBM"] = "OR",
        readers: Sampling = "random",
        cases: Sampling = "random",
        covariance: Literal["jackknife", "DeLong"] = "jackknife",
        confidence: float = 0.95,
    ) -> ModalityComparison:
        """Test that the modalities have the same mean figure of merit.

        Args:
            figure: One of `FIGURES_OF_MERIT`.
            method: Obuchowski-Rockette or Dorfman-Berbaum-Metz. They agree unless readers are fixed.
            readers: `"fixed"` limits the conclusion to the study's own readers.
            cases: `"fixed"` limits it to the study's own cases.
            covariance: `"DeLong"` is for OR with `Wilcoxon` or `HrAuc`.
            confidence: Of the intervals.
        """
        name, analysis = self.figure_name(figure), analysis_name(readers, cases)
        chosen = canonical(method, ("OR", "DBM"), "method")
        self._check_size(analysis, self.readers, modalities=2)
        figures, deviations = jackknife_deviations(self.crossed(), name)
        if canonical(covariance, ("jackknife", "DeLong"), "covariance") == "DeLong":
            if chosen != "OR" or AREA_CURVES.get(name) != "ROC":
                raise InputError(f"DeLong covariances are for OR with Wilcoxon or HrAuc, not {chosen} with {name}")
            # An AUC's jackknife and DeLong variances differ only in their factor for each class.
            size = np.where(self.diseased, self.diseased.sum(), (~self.diseased).sum())
            deviations *= np.sqrt((1 - 1 / size) / (1 - 1 / len(size)))
        check_rate("confidence", confidence)
        return compare_modalities(
            figures, deviations, self.modalities, self.readers, name, chosen, analysis, confidence
        )

    def compare_model(
        self,
        model: str,
        figure: str | None = None,
        modality: str | None = None,
        readers: Sampling = "random",
        cases: Sampling = "random",
        confidence: float = 0.95,
    ) -> ModelComparison:
        """Test a standalone model against the mean of the other readers.

        Args:
            model: The model's name among the readers. If it has a single reading, that serves for every modality.
            figure: One of `FIGURES_OF_MERIT`.
            modality: Where the readers read; needed if there are several.
            readers: As for `compare`.
            cases: As for `compare`.
            confidence: Of the intervals.
        """
        name, analysis = self.figure_name(figure), analysis_name(readers, cases)
        own, others = self._model_and_readers(model, modality)
        self._check_size(analysis, list(others))
        [figures], [deviations] = jackknife_deviations([[own, *others.values()]], name)
        return compare_model(figures, deviations, list(others), name, analysis, check_rate("confidence", confidence))

    def specificity_at_reader_sensitivity(
        self,
        model: str,
        positive_at: float,
        modality: str | None = None,
        readers: Sampling = "random",
        replicates: int = 2000,
        confidence: float = 0.95,
        seed: int = 0,
    ) -> MatchedSpecificity:
        """Return the model's specificity where it is as sensitive as the readers. A case has its highest rating.

        Args:
            model: As for `compare_model`.
            positive_at: The lowest rating with which a reader calls a case positive, such as 4 for BI-RADS.
            modality: As for `compare_model`.
            readers: Whether the bootstrap draws readers as well as cases.
            replicates: Of the bootstrap.
            confidence: Of its percentile intervals.
            seed: Of its draws.
        """
        own, others = self._model_and_readers(model, modality)
        analysis = analysis_name(readers, "random")
        self._check_size(analysis, list(others))
        ratings = {name: marks.highest for name, marks in others.items()}
        check_rate("confidence", confidence)
        return match_specificity(
            own.highest, ratings, self.diseased, positive_at, analysis == "RRRC", replicates, confidence, seed
        )

    def power(
        self,
        n_readers: int,
        n_cases: int,
        effect: float,
        figure: str | None = None,
        readers: Sampling = "random",
        cases: Sampling = "random",
        alpha: float = 0.05,
    ) -> float:
        """Return the power of a planned study to show that two modalities differ by `effect`, with this as pilot."""
        return self._pilot(figure).power(n_readers, n_cases, effect, analysis_name(readers, cases), alpha)

    def sample_size(
        self,
        n_readers: int,
        effect: float,
        figure: str | None = None,
        power: float = 0.8,
        readers: Sampling = "random",
        cases: Sampling = "random",
        alpha: float = 0.05,
    ) -> SampleSize:
        """Return the fewest cases with which `n_readers` show a difference of `effect`, with this study as pilot."""
        return self._pilot(figure).sample_size(n_readers, effect, power, analysis_name(readers, cases), alpha)

    def crossed(self) -> list[list[MatchedMarks]]:
        """Return the readings by modality and reader, or raise if one is missing."""
        return [[self._reading(modality, reader) for reader in self.readers] for modality in self.modalities]

    def model_reading(self, model: str, modality: str) -> MatchedMarks:
        """Return a standalone model's marks: its only reading, or else its reading in `modality`."""
        own = [marks for (_, reader), marks in self.readings.items() if reader == str(model)]
        return own[0] if len(own) == 1 else self._reading(modality, model)

    def figure_name(self, figure: str | None = None) -> str:
        """Return the proper spelling of `figure`, or this study's default figure."""
        if figure is None:
            return "Wilcoxon" if self.paradigm == "ROC" else "wAFROC"
        name = figure_name(figure)
        if name == "Wilcoxon" and self.paradigm != "ROC":
            raise InputError("Wilcoxon needs one rating a case, and this is an FROC study; use wAFROC or HrAuc")
        return name

    def __repr__(self) -> str:
        sizes = f"{len(self.modalities)} modalities, {len(self.readers)} readers, {len(self.diseased)} cases"
        return f"ReaderStudy({self.paradigm}, {sizes})"

    def _reading(self, modality: str, reader: str) -> MatchedMarks:
        key = _known(modality, self.modalities, "modality"), _known(reader, self.readers, "reader")
        if key not in self.readings:
            raise InputError(
                f"reader {key[1]!r} has no ratings in modality {key[0]!r}, and every reader must read in every "
                "modality; add them, or leave out that reader or modality"
            )
        return self.readings[key]

    def _check_size(self, analysis: str, readers: Sequence[str], modalities: int = 1) -> None:
        if len(self.modalities) < modalities:
            raise InputError("this needs two or more modalities; to test a model against readers, name the model")
        if analysis != "FRRC" and len(readers) < 2:
            raise InputError("one reader cannot stand for others; add readers, or treat readers as fixed")

    def _model_and_readers(self, model: str, modality: str | None) -> tuple[MatchedMarks, dict[str, MatchedMarks]]:
        model = _known(model, self.readers, "reader")
        read = list(dict.fromkeys(where for where, reader in self.readings if reader != model))
        if not read:
            raise InputError(f"the study has no reader besides {model!r}")
        if modality is None and len(read) > 1:
            raise InputError(f"the readers read in several modalities ({listing(read)}); name one")
        modality = read[0] if modality is None else _known(modality, read, "modality with readers")
        others = {who: marks for (where, who), marks in self.readings.items() if where == modality and who != model}
        return self.model_reading(model, modality), others

    def _pilot(self, figure: str | None) -> Pilot:
        if len(self.modalities) < 2 or len(self.readers) < 2:
            raise InputError("a pilot needs at least two modalities and two readers")
        return Pilot(or_components(*jackknife_deviations(self.crossed(), self.figure_name(figure))), len(self.diseased))


def _known(name: object, names: Sequence[str], what: str) -> str:
    if str(name) not in names:
        raise InputError(
            f"the study has no {what} {str(name)!r}, only {listing(names)}{did_you_mean(str(name), names)}"
        )
    return str(name)
