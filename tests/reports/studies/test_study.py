import csv
import json
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

from monai_reshape import stats
from monai_reshape.errors import InputError
from monai_reshape.reports.studies import analyse_study, pool_studies, study_text, write_study
from monai_reshape.tables.reading import read_table
from tests.reports.studies.examples import make_study
from tests.stats.studies.simulation import World

AT_95 = "sensitivity_at_0.95"


@pytest.fixture(scope="module")
def predictions():
    return make_study({"base": 1.4, "better": 2.4, "same": 1.4, "worse": 0.4})


@pytest.fixture(scope="module")
def results(predictions):
    return analyse_study(predictions, "base", [0.95], reshaping=["better"])


def runs_of(predictions, variant, split="test", cohort="first"):
    rows = predictions.query("variant == @variant and split == @split and cohort == @cohort")
    return [run for _, run in rows.groupby(["partition", "seed"])]


def compared(results, variant, figure=AT_95):
    return results["cohorts"]["first"]["comparisons"][variant][figure]


def test_figures_are_the_means_over_every_run(predictions, results):
    def measure(variant):
        return np.array(
            [
                [
                    stats.roc_auc(run.score, run.label),
                    stats.sensitivity_at_specificity(run.score, run.label, 0.95).sensitivity,
                    run.decision[run.label == 1].mean(),
                    1 - run.decision[run.label == 0].mean(),
                ]
                for run in runs_of(predictions, variant)
            ]
        )

    base, better = measure("base"), measure("better")
    for column, figure in enumerate(results["figures"]):
        own = results["cohorts"]["first"]["variants"]["better"]["figures"][figure]
        assert (own["value"], own["sd"]) == pytest.approx((better[:, column].mean(), better[:, column].std(ddof=1)))
        found = compared(results, "better", figure)
        assert found["difference"]["value"] == pytest.approx((better - base)[:, column].mean())
        assert found["change"]["value"] == pytest.approx(better[:, column].mean() / base[:, column].mean() - 1)
    rows = [compared(results, name) for name in ("better", "same", "worse")]
    assert [row["p_holm"] for row in rows] == pytest.approx(stats.holm([row["p_value"] for row in rows]))
    assert [row["significant"] for row in rows] == [True, False, True]
    assert results["warnings"] == []
    assert json.loads(json.dumps(results, allow_nan=False)) == results


@pytest.mark.parametrize(
    ("reshaping", "kept", "outcome", "sign"),
    [
        (["better"], None, "helped", "+"),
        (["worse"], None, "hurt", "-"),
        (["same"], None, "no evidence", ""),
        (["better", "worse"], None, "mixed", ""),
        (["base"], ["base", "worse"], "helped", "+"),
        (["base", "better"], ["base", "better"], "not tested", None),
    ],
)
def test_verdict(predictions, reshaping, kept, outcome, sign):
    found = analyse_study(predictions.query("variant in @kept") if kept else predictions, "base", reshaping=reshaping)
    assert found["verdict"]["outcome"] == outcome
    assert sign is None or f"95% interval {sign}" in found["verdict"]["sentence"]
    assert study_text(found).endswith(found["verdict"]["sentence"])


def test_the_order_of_rows_and_a_trip_through_csv_change_nothing(predictions, results, tmp_path):
    predictions.sample(frac=1, random_state=0).to_csv(tmp_path / "all.csv", index=False)
    again = analyse_study(pd.read_csv(tmp_path / "all.csv"), "base", [0.95], reshaping=["better"])
    assert compared(again, "better")["difference"] == pytest.approx(compared(results, "better")["difference"])


def test_each_partition_chooses_on_its_own_validation_rows():
    table = make_study({"base": 1.4, ("tuned", "a"): 0.5, ("tuned", "b"): 2.5}, partitions=3, seeds=2)
    swapped = (table.variant == "tuned") & (table.partition == 1) & (table.split == "validation")
    table.loc[swapped, "setting"] = table.setting[swapped].map({"a": "b", "b": "a"})
    found = analyse_study(table, "base")
    assert [(row["partition"], row["chosen"]) for row in found["search"]] == [(0, "b"), (1, "a"), (2, "b")]
    own = runs_of(table.query("setting == 'a' and partition == 1"), "tuned", "validation")
    expected = np.mean([stats.standardized_partial_auc(run.score, run.label, 0.95) for run in own])
    assert found["search"][1]["settings"]["a"] == pytest.approx(expected)
    tuned = [run for run in found["runs"] if run["variant"] == "tuned"]
    chosen = [run["test"]["first"]["auc"] for run in tuned if run["chosen"]]
    assert (len(tuned), len(chosen)) == (12, 6)
    assert found["cohorts"]["first"]["variants"]["tuned"]["figures"]["auc"]["value"] == pytest.approx(np.mean(chosen))
    with pytest.raises(InputError, match="needs validation rows"):
        analyse_study(table.query("split == 'test'"), "base")


@pytest.mark.parametrize("design", ["fixed", "folds", "overlapping"])
def test_the_design_is_read_from_the_patients(design):
    found = analyse_study(make_study({"base": 1.4}, design), "base")
    assert found["cohorts"]["first"]["variants"]["base"]["design"] == design
    assert bool(found["generalisation"]["sureness"]) == (design != "folds")


def test_the_size_of_a_test_set_does_not_pass_for_a_difference():
    rng, parts = np.random.default_rng(0), []
    for variant, negatives in (("small", 50), ("large", 1000)):
        labels = np.arange(negatives + 100) >= negatives
        for partition in range(100):
            names = partition * 2000 + np.arange(len(labels))
            run = {"variant": variant, "partition": partition, "image": names, "patient": names, "label": labels}
            parts.append(pd.DataFrame(run | {"score": rng.normal(1.5 * labels), "decision": 0, "split": "test"}))
    found = analyse_study(pd.concat(parts), "small", [0.98])
    small, large = (own["figures"]["sensitivity_at_0.98"] for own in found["cohorts"]["first"]["variants"].values())
    assert small["low"] > large["high"]
    row = compared(found, "large", "sensitivity_at_0.98")
    assert row["equalised"] and not row["significant"]
    assert any("needs probabilities" in warning for warning in found["warnings"])


def test_missing_and_diverged_runs_are_left_out_and_named(predictions):
    table = predictions.query("not (variant == 'better' and partition == 0)").copy()
    table.loc[(table.variant == "better") & (table.partition == 1), "score"] = np.nan
    found = analyse_study(table, "base", [0.95], reshaping=["better", "lost"])
    pairs = zip(*(runs_of(predictions, name)[2:] for name in ("better", "base")), strict=True)
    gaps = [stats.roc_auc(own.score, own.label) - stats.roc_auc(base.score, base.label) for own, base in pairs]
    assert compared(found, "better", "auc")["difference"]["value"] == pytest.approx(np.mean(gaps))
    assert sum(bool(run["fault"]) for run in found["runs"]) == 2
    text = study_text(found)
    assert all(words in text for words in ("partition 0, seed 0 (it has no predictions)", "not all finite", "'lost'"))


def test_a_single_run_proves_nothing_about_the_loss(predictions, tmp_path):
    table = predictions.query("partition == 0")
    found = analyse_study(table, "base", [0.95], reshaping=["better"])
    assert compared(found, "better")["difference"]["low"] > 0
    assert found["verdict"]["outcome"] == "no evidence"
    assert any("single run" in warning for warning in found["warnings"])
    write_study(tmp_path, table, found)
    with pytest.raises(InputError, match="one run"):
        pool_studies([found], "better", AT_95)


def test_the_verdict_keeps_to_a_specificity_that_the_negatives_resolve(predictions):
    found = analyse_study(predictions, "base", [0.999, 0.95])
    assert (found["primary"]["specificity"], found["cohorts"]["first"]["unresolved"]) == (0.95, [0.999])
    assert "too few to resolve 99.9% specificity" in found["warnings"][0]
    assert analyse_study(predictions, "base", [0.95], primary=0.9)["primary"]["figure"] == "sensitivity_at_0.9"


def test_a_small_effect_on_a_small_test_set_needs_more_patients():
    table = make_study({"base": 1.4, "other": 1.4}, "fixed", 1, 5)
    assert "too few test patients" in study_text(analyse_study(table, "base", effect=0.01))
    assert compared(analyse_study(table, "base", effect=0.4), "other")["runs_needed"]["runs"] <= 5


@pytest.mark.parametrize("score", [lambda rows: rows.label, lambda rows: 0.5, lambda rows: 1 - rows.label])
def test_equal_perfect_or_useless_models_do_not_differ(predictions, score, tmp_path):
    table = predictions.assign(score=score, decision=0)
    found = analyse_study(table, "base", reshaping=["better"])
    assert {compared(found, "better", figure)["p_holm"] for figure in found["figures"]} == {1}
    write_study(tmp_path, table, found)


def test_a_leak_is_named(predictions):
    leaky = predictions.assign(patient=predictions.patient.str.replace("validation", "test"))
    assert "also in the validation" in analyse_study(leaky, "base")["warnings"][0]


def test_a_second_cohort(tmp_path):
    world = World(patients=2000)
    own = make_study({("retrained", "a"): 0.3, ("retrained", "b"): 1.8}, seed=2, cohort="second", trained_on="second")
    foreign = make_study({"base": 0.7}, "fixed", world=world, seed=1, cohort="second").query("split == 'test'")
    table = pd.concat([make_study({"base": 1.8}, world=world), foreign, own])
    found = analyse_study(table, "base")
    dropped, regained = found["generalisation"]["cohort_gaps"]
    assert dropped["p_holm"] < 0.05 < regained["p_holm"] and regained["reference"] == "base"
    assert found["cohorts"]["second"]["comparisons"]["retrained"]["auc"]["significant"]
    old, new = (runs_of(table, "base", cohort=cohort)[3] for cohort in ("first", "second"))
    expected = stats.delong_test_unpaired(new.score, new.label, old.score, old.label, new.patient, old.patient)
    assert dropped["delong"][3]["p_value"] == pytest.approx(expected.p_value)
    assert found["generalisation"]["distributions"][0]["rank_sum_p_value"] == pytest.approx(2 / 252)

    write_study(tmp_path, table, found)
    cases = pd.read_csv(tmp_path / "sureness.csv").query("variant == 'retrained'").set_index("image")
    scores = own.query("setting == 'b' and split == 'test'").groupby("image").score
    width = (scores.quantile(0.975) - scores.quantile(0.025))[scores.size() > 1]
    assert cases.sureness.to_dict() == pytest.approx((1 - width).to_dict())
    assert len(pd.read_csv(tmp_path / "delong.csv")) == 10

    alone = table.query("cohort == 'first'")
    write_study(tmp_path, alone, analyse_study(alone, "base"))
    assert {path.name for path in tmp_path.glob("*.csv")} == {"summary.csv", "runs.csv", "sureness.csv"}


def test_pooling_studies(results):
    one, pooled = compared(results, "better"), pool_studies([results] * 4, "better", AT_95, relative=True)
    expected = [one["change"]["value"], one["change"]["standard_error"] / 2, 4 * one["change"]["df"]]
    assert [pooled.value, pooled.standard_error, pooled.df] == pytest.approx(expected)
    assert pool_studies([results], "better", AT_95).low == pytest.approx(one["difference"]["low"])
    with pytest.raises(InputError, match="no figure"):
        pool_studies([results], "better")


def test_typed_text_stays_text(tmp_path):
    typed = '=HYPERLINK("x") <script>$\\x$ {{ 7*7 }},\n-->'
    table = make_study({"@base": 1.4, (typed, typed): 1.6, (typed, "-b"): 1.5}, "fixed", 1, 2)
    table = table.assign(image=typed + table.image, patient=typed + table.patient)
    found = analyse_study(table, "@base", reshaping=[typed], unit=typed)
    write_study(tmp_path, table, found, title=typed, settings={typed: typed}, notices=[typed])
    parser, tags, texts = HTMLParser(), [], []
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed((tmp_path / "report.html").read_text())
    assert "script" not in tags and tags.count("img") == 3 and typed in texts
    for path in tmp_path.glob("*.csv"):
        with path.open(newline="") as file:
            assert not any(cell.startswith(("=", "@", "-b")) for row in csv.reader(file) for cell in row)
        assert typed in set(read_table(path)["variant"])
    assert json.loads((tmp_path / "study.json").read_text()) == found


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda table: table.drop(columns="decision"), {}, "lack decision"),
        (lambda table: table[:0], {}, "empty"),
        (lambda table: table.drop(columns="partition"), {}, "twice"),
        (lambda table: table.assign(seed="one"), {}, "whole number"),
        (lambda table: table.assign(patient=None), {}, "lack a patient"),
        (lambda table: table.assign(cohort="third"), {}, "first, second"),
        (lambda table: table.assign(score="high"), {}, "must be numbers"),
        (lambda table: table.assign(label=0), {}, "one class only"),
        (lambda table: table, {"baseline": "Base"}, "did you mean 'base'"),
        (lambda table: table, {"specificities": [95]}, "did you mean 0.95"),
        (lambda table: table, {"specificities": []}, "at least one"),
        (lambda table: table, {"effect": 5}, "did you mean 0.05"),
    ],
)
def test_refusals(predictions, change, options, message):
    with pytest.raises(InputError, match=message):
        analyse_study(change(predictions), **{"baseline": "base"} | options)
