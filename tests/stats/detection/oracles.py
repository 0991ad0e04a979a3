"""Slow, obvious versions of the figures of merit, on a list of (false scores, lesion scores, weights) by case."""

import math

import numpy as np
from hypothesis import strategies as st

from monai_reshape.stats.detection import MatchedMarks

MISSED = -math.inf
SCORES = st.integers(-2, 3).map(float)
FALSE = st.lists(SCORES, max_size=3)
NORMAL = st.tuples(FALSE, st.just([]), st.just([]))
DISEASED = st.integers(1, 3).flatmap(
    lambda count: st.tuples(
        FALSE,
        st.lists(SCORES | st.just(MISSED), min_size=count, max_size=count),
        st.lists(st.integers(1, 4), min_size=count, max_size=count),
    )
)
STUDIES = st.tuples(st.lists(NORMAL, min_size=2, max_size=5), st.lists(DISEASED, min_size=2, max_size=5)).flatmap(
    lambda parts: st.permutations(parts[0] + parts[1])
)


def matched_marks(cases):
    def flat(field):
        numbers = [number for number, case in enumerate(cases) for _ in case[field]]
        return numbers, [value for case in cases for value in case[field]]

    return MatchedMarks(len(cases), *flat(0), *flat(1), flat(2)[1])


def psi(false, true):
    return 1 if true > false else 0.5 if true == false else 0


def slow_figure(cases, name):
    normal, diseased = [case for case in cases if not case[1]], [case for case in cases if case[1]]
    lesions = [(score, weight / sum(case[2])) for case in cases for score, weight in zip(*case[1:], strict=True)]

    def top(scores):
        return max(scores, default=MISSED)

    if "AFROC" in name:
        rivals = [top(case[0]) for case in (cases if name.endswith("1") else normal)]
        weights = [weight if name.startswith("w") else 1 for _, weight in lesions]
        return np.average([np.mean([psi(rival, score) for rival in rivals]) for score, _ in lesions], weights=weights)
    if name == "FROC":
        wins = sum(psi(mark, score) for case in cases for mark in case[0] for score, _ in lesions if score > MISSED)
        return wins / len(cases) / len(lesions)
    terms = {
        "MaxLLF": [score > MISSED for score, _ in lesions],
        "MaxNLF": [len(case[0]) for case in normal],
        "MaxNLFAllCases": [len(case[0]) for case in cases],
        "HrSe": [top(case[0] + case[1]) > MISSED for case in diseased],
        "HrSp": [not case[0] for case in normal],
        "HrAuc": [psi(top(low[0]), top(high[0] + high[1])) for low in normal for high in diseased],
    }
    return np.mean(terms[name.replace("Wilcoxon", "HrAuc")])
