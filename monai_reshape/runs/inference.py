"""Scoring unlabelled cases, some of which may not be readable, or outside the run's scope."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from monai.engines import Evaluator
from torch import Tensor

from monai_reshape import ranks
from monai_reshape.cohorts import Cohort
from monai_reshape.cohorts.reading import add_studies, group_cases
from monai_reshape.deployment.failures import failures_among
from monai_reshape.deployment.points import Points, withdrawn
from monai_reshape.errors import InputError
from monai_reshape.runs.journal import Journal
from monai_reshape.runs.outliers import OutlierFlags
from monai_reshape.runs.predictor import Predictor
from monai_reshape.runs.scores import collect_logits, rows_for, score_table


class Inferred(NamedTuple):
    """What inference found.

    Attributes:
        scores: the table of scores. An image outside the run's scope has a ``reason`` in place of its score.
        failures: why each image that is not in it has no score, by its place in the cohort that was given.
        points: the thresholds, with what they promise for these cases.
    """

    scores: pd.DataFrame
    failures: pd.Series
    points: Points


def infer_scores(
    predictor: Predictor,
    cohort: Cohort,
    evaluator: Evaluator,
    flags: OutlierFlags | None = None,
    journal: Journal | None = None,
) -> Inferred:
    """Run `evaluator`, and narrow `cohort` to the cases that could be read. Every rank must call this."""
    options, points = predictor.options, predictor.operating_points
    positions, logits = journal.run(evaluator) if journal else collect_logits(evaluator)
    errors = ranks.gather_by_index(getattr(evaluator.data_loader, "failures", {}))
    finite = logits.isfinite().all(1).numpy()
    errors |= {
        at: InputError(f"{cohort.folder / cohort.images.at[at, 'image']}: no finite score") for at in positions[~finite]
    }
    named = cohort.private.get("named", pd.Series(bool(options.labels), cohort.images.index))  # and so meant as images
    failures, unusual = failures_among(errors, named), flags.columns() if flags else pd.DataFrame()
    cohort.keep(cohort.images.index.isin(positions := positions[finite]))
    if cohort.images.empty:
        return Inferred(pd.DataFrame(), failures, points)
    if cohort.noun == "row":
        return Inferred(score_table(cohort, np.arange(len(positions)), logits[finite]), failures, points)
    if cohort.task.unit == "breast":
        group_cases(cohort, options)
    add_studies(cohort, options.exam_column)
    reasons = cohort.headers.map(lambda header: predictor.record.scope.reason(header.tags))
    if options.ignore_scope and (reasons != "").any():
        reasons[:], points = "", withdrawn(points, "external")
    added = unusual.reindex(positions).reset_index(drop=True).assign(study=cohort.images["study"], reason=reasons)
    scores = _scores_within_scope(cohort, logits[finite], (reasons == "").to_numpy(copy=True)).join(added)
    return Inferred(scores.set_axis(positions[scores.index]), failures, points)


def _scores_within_scope(cohort: Cohort, logits: Tensor, within: np.ndarray) -> pd.DataFrame:
    """An image outside the scope has no part in its breast's score."""
    outside = [rows_for(cohort, np.flatnonzero(~within), name).assign(score=np.nan) for name in cohort.task.names]
    tables = [score_table(cohort, np.flatnonzero(within), logits[within]), *outside]
    return pd.concat([table for table in tables if len(table)]).sort_index(kind="stable")
