"""Decisions for each case and for each study, and the lines that sum them up."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from monai_reshape.deployment.points import Outputs, Points, promises
from monai_reshape.errors import count

FINDING = "finding"
COLUMNS = ("image", FINDING, "patient", "split", "label", "score", "decision", "ruled_out", "probability", "fold")
# How a study's figures follow from those of its images that got a decision.
OF_A_STUDY = {"score": "max", "decision": "max", "ruled_out": "min", "probability": "max", "unusual": "max"}


def by_finding(scores: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """Return each finding with its rows, in the task's order."""
    return [(str(name), rows) for name, rows in scores.groupby(FINDING, sort=False)]


def with_decisions(scores: pd.DataFrame, points: Points) -> pd.DataFrame:
    """Add ``decision`` and, where the points have them, ``ruled_out`` and ``probability``; none without a score."""
    tables = []
    for name, rows in by_finding(scores):
        scored, point = rows["score"].dropna(), points[name]
        columns = pd.DataFrame(point.columns(scored) if point else {"decision": np.nan}, scored.index)
        tables.append(rows.join(columns))
    decided = pd.concat(tables).sort_index(kind="stable")
    return decided.astype(dict.fromkeys(decided.columns.intersection(["decision", "ruled_out"]), "Int64"))


def decision_table(
    scores: pd.DataFrame, task: Outputs, points: Points, before: Sequence[str] = (), after: Sequence[str] = ()
) -> pd.DataFrame:
    """Return the columns of ``predictions.csv``, with any further ones `before` and `after` the figures."""
    names = [name for name in COLUMNS if name != FINDING or task.lists_findings]
    return with_decisions(scores, points).filter([*before, *names, *after, "study", "reason"]).reset_index(drop=True)


def first_names(names: pd.Series, ids: pd.Series) -> pd.Series:
    """Name each group of `ids` after its first image, since an id from a header would identify the patient."""
    return names.groupby(ids).transform("min").fillna(names)


def study_table(predictions: pd.DataFrame, task: Outputs) -> pd.DataFrame:
    """Return ``studies.csv``: a study is positive if any of its images is, and ruled out only if all are."""
    rows = predictions if FINDING in predictions else predictions.assign(**{FINDING: task.names[0]})
    groups = rows.groupby(["study", FINDING], sort=False)
    figures = groups.agg({name: rule for name, rule in OF_A_STUDY.items() if name in rows})
    counts = groups.agg(**{"patient": ("patient", "first")} if "patient" in rows else {}, images=("score", "count"))
    return counts.join(figures).assign(reason=groups["reason"].first().where(counts["images"] == 0, "")).reset_index()


def decisions_text(decided: pd.DataFrame, task: Outputs, points: Points) -> list[str]:
    """Say how many of the `decided` cases are positive and ruled out, and what that promises."""
    lines = []
    for name, rows in by_finding(decided) if task.lists_findings else [(task.names[0], decided)]:
        ruled_out = f", and {rows['ruled_out'].sum():,} are ruled out" if "ruled_out" in rows else ""
        called = f"{rows['decision'].sum():,} of {count(int(rows['score'].count()), task.unit)} are positive"
        lines.append(f"{called} ({name}){ruled_out}." if points[name] else f"{name} was too rare for a threshold.")
    return lines + promises(points)


def scope_text(predictions: pd.DataFrame) -> list[str]:
    """Say how many images got no decision, if any, and the commonest reason."""
    reasons = predictions.drop_duplicates("image").get("reason", pd.Series()).replace("", None).dropna()
    if reasons.empty:
        return []
    return [
        f"No decision for {count(len(reasons), 'image')} outside the run's scope; for example, {reasons.mode()[0]}."
    ]
