"""Every deterministic figure that RJafroc gives for the reference studies."""

import json
import math
import re

import numpy as np
import pytest

from monai_reshape.stats.readers import ReaderStudy
from monai_reshape.stats.readers.comparison import covariances
from monai_reshape.stats.readers.inference import jackknife_deviations, mean_squares

FOLDERS = ["vandyke_roc", "cad_vs_readers_roc", "zanca_froc", "thompson_froc"]
STUDIES = [*FOLDERS, "zanca_froc:unequal", "thompson_froc:unequal", "frocCr.xlsx", "JT.xlsx", "VanDyke.xlsx"]
ANALYSES = {"RRRC": {}, "FRRC": {"readers": "fixed"}, "RRFC": {"cases": "fixed"}}
FIELDS = {
    "Estimate": "value", "StdErr": "standard_error", "DF": "df", "CILower": "low", "CIUpper": "high",
    "t": "statistic", "z": "statistic", "PrGTt": "p_value", "PrGTz": "p_value",
}  # fmt: skip


def close(expected):
    return pytest.approx(expected, rel=1e-9, abs=1e-15)


def close_p(expected):
    return pytest.approx(expected, rel=1e-9, abs=1e-12)


def load(shared, name):
    if name.endswith(".xlsx"):
        folder = shared / "reference/jafroc_workbooks"
        return ReaderStudy.from_jafroc(folder / name), json.loads((folder / "expected.json").read_text())[name]
    folder = shared / "reference" / name.removesuffix(":unequal")
    expected, truth = json.loads((folder / "expected.json").read_text()), "truth.csv"
    if name.endswith(":unequal"):
        expected, truth = expected | expected["unequal_weights"], "truth_unequal_weights.csv"
    return ReaderStudy.from_csv(folder / truth, folder / "marks.csv"), expected


def names(key):
    return tuple(re.sub("^(trt|rdr)", "", part, flags=re.IGNORECASE) for part in re.split("::|-", key))


def check_effect(found, row, skip=()):
    for key in row.keys() - {"Cov2", *skip}:
        expected = math.inf if row[key] is None else row[key]
        assert getattr(found, FIELDS[key]) == (close_p if key.startswith("Pr") else close)(expected), key


@pytest.mark.parametrize("name", STUDIES)
def test_layout_figures_and_curves(shared, name):
    study, expected = load(shared, name)
    assert [study.paradigm, study.modalities, study.readers] == [
        expected[k] for k in ("paradigm", "modalities", "readers")
    ]
    sizes = [(~study.diseased).sum(), study.diseased.sum(), study.lesion_counts.sum()]
    assert sizes == [expected[key] for key in ("n_normal", "n_diseased", "n_lesions")]
    marks = sum(len(one.false_scores) + np.isfinite(one.lesion_scores).sum() for one in study.readings.values())
    assert marks == expected["n_marks"]
    for figure in expected["fom"].keys() - {"call", "layout"}:
        assert study.figures_of_merit(figure) == close(np.array(expected["fom"][figure])), figure
    points = expected.get("operating_points", {})
    for kind in points.keys() - {"call", "modality", "reader"}:
        curve = study.curve(points["modality"], points["reader"], kind)
        assert (list(curve.x), list(curve.y)) == (close(points[kind]["x"]), close(points[kind]["y"])), kind


@pytest.mark.parametrize("name", [name for name in STUDIES if name != "cad_vs_readers_roc"])
def test_modality_comparisons(shared, name):
    study, expected = load(shared, name)
    assert expected["tests"]
    for figure, methods in expected["tests"].items():
        for method, tables in methods.items():
            options = {"method": method.removesuffix("_DeLong")}
            options["covariance"] = "DeLong" if method.endswith("DeLong") else "jackknife"
            for analysis, sampling in ANALYSES.items():
                result = study.compare(figure, **options, **sampling)
                check_test(result, tables[analysis])
                check_anova(result, tables["ANOVA"])
            if "IndividualTrt" in tables["ANOVA"]:
                check_each_modality_and_reader(study, figure, method, tables["ANOVA"])


def check_test(result, tables):
    treatment, error = tables["FTests"].values()
    statistic = next(treatment[key] for key in ("FStat", "F", "Chisq") if key in treatment)
    assert (result.statistic, result.p_value) == (close(statistic), close_p(treatment["p"]))
    assert result.distribution == ("chi-square" if "Chisq" in treatment else "F")
    assert (result.numerator_df, result.df) == (treatment["DF"], close(error.get("DF", treatment["DF"])))
    assert (result.mean_squares["T"], result.error_term) == (close(treatment["MS"]), close(error["MS"]))
    assert len(result.differences) == len(tables["ciDiffTrt"])
    for key, row in tables["ciDiffTrt"].items():
        check_effect(result.differences[names(key)], row)
    for key, row in tables["ciAvgRdrEachTrt"].items():
        # With fixed readers the reference lists K - 1 degrees of freedom for OR, but uses the normal distribution.
        check_effect(result.modalities[names(key)[0]], row, skip=["DF"] * (result.distribution == "chi-square"))
    for key, row in tables.get("ciDiffTrtEachRdr", {}).items():
        check_effect(result.reader_differences[names(key)], row)


def check_each_modality_and_reader(study, figure, method, tables):
    figures, deviations = jackknife_deviations(study.crossed(), figure)
    cases = deviations.shape[2]
    pseudovalues = figures[..., None] + deviations * math.sqrt(cases * (cases - 1))
    for axis, (kind, other, covariance) in enumerate([("Trt", "R", "cov2"), ("Rdr", "T", "cov1")]):
        table = tables[f"Individual{kind}"]
        for at, name in enumerate([study.modalities, study.readers][axis]):
            if method == "DBM":
                found = mean_squares(pseudovalues.take(at, axis), other + "C")
                rows = {term[2:]: {key.lower(): ms for key, ms in row.items()} for term, row in table.items()}
                assert found == close({term: row[(kind + name).lower()] for term, row in rows.items()})
            else:
                row, found = table[kind.lower() + name], covariances(deviations.take([at], axis))._asdict()
                assert mean_squares(figures.take(at, axis), other)[other] == close(row[f"ms{other}Each{kind}"])
                assert [found["var"], found[covariance]] == close([row[f"{k}Each{kind}"] for k in ("var", covariance)])


def check_anova(result, tables):
    terms = tables.get("TRanova") or tables["TRCanova"]
    assert result.mean_squares == close({term: row["MS"] for term, row in terms.items() if term != "Total"})
    assert result.components == close({term: row["Estimates"] for term, row in tables["VarCom"].items()})


@pytest.mark.parametrize(("name", "modality"), [("cad_vs_readers_roc", None), ("thompson_froc", "2")])
def test_model_against_readers(shared, name, modality):
    study, expected = load(shared, name)
    [(figure, tests)] = [item for item in expected["cad_vs_readers"].items() if item[0] != "note"]
    for key, row in tests.items():
        result = study.compare_model("1", figure, modality, cases="fixed" if key.endswith("RRFC") else "random")
        assert (result.model.value, result.readers.value) == close((row["fomCAD"], row["avgRadFom"]))
        assert list(result.reader_figures.values()) == close(row["fomRAD"])
        # The reference subtracts the model from the readers.
        assert (-result.difference.value, result.df) == close((row["avgDiffFom"], row["df"]))
        assert result.p_value == close_p(row["pval"])
        if key.startswith("1T"):
            assert [-result.difference.high, -result.difference.low] == close(row["CIAvgDiffFom"])
            assert (-result.statistic, result.components["MSR"]) == close((row["Tstat"], row["varR"]))
        if key == "1T-RRRC":
            assert (result.components["Var"], result.components["Cov2"]) == close((row["varError"], row["cov2"]))
        if key == "2T-RRRC":
            assert result.statistic**2 == close(row["FStat"])
            check_effect(result.model, row["ciAvgRdrEachTrt"]["trt1"])
            check_effect(result.readers, row["ciAvgRdrEachTrt"]["trt2"])


def test_a_model_copied_to_every_reader_as_a_second_modality(shared):
    study, expected = load(shared, "cad_vs_readers_roc")
    row, humans = expected["cad_vs_readers"]["Wilcoxon"]["2T-RRRC"], study.readers[1:]
    readings = {("2", reader): study.readings["1", reader] for reader in humans}
    result = ReaderStudy(readings | {("1", reader): study.readings["1", "1"] for reader in humans}, "ROC").compare()
    assert (result.statistic, result.df, result.p_value) == close((row["FStat"], row["df"], row["pval"]))
    check_effect(result.differences["2", "1"], row["ciDiffFom"]["trt2-trt1"])
    check_effect(result.modalities["1"], row["ciAvgRdrEachTrt"]["trt1"])
    keys = {"VarR": "varR", "VarTR": "varTR", "Cov1": "cov1", "Cov2": "cov2", "Cov3": "cov3", "Var": "varError"}
    assert result.components == close({ours: row[theirs] for ours, theirs in keys.items()})


def test_power_and_sample_size_agree_with_the_figures_in_rjafrocs_own_tests(shared):
    study, _ = load(shared, "vandyke_roc")
    effect = 0.043800322
    assert study.power(10, 165, effect) == pytest.approx(0.80541995, abs=2e-8)
    assert study.power(10, 131, effect, readers="fixed") == pytest.approx(0.80091813, abs=2e-8)
    assert study.power(10, 53, effect, cases="fixed") == pytest.approx(0.80496663, abs=2e-8)
    assert study.sample_size(6, effect).cases == 251
