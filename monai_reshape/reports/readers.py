"""The results of a reader study: as strict JSON, and as tables for the terminal and the page."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from monai_reshape.errors import InputError, count
from monai_reshape.reports.formatting import (
    Table,
    interval,
    number,
    p_statement,
    p_value,
    percent,
    plain,
    points,
    signed,
    tables_text,
    target,
)
from monai_reshape.stats.effects import Sampling
from monai_reshape.stats.readers import ModalityComparison, ReaderStudy
from monai_reshape.stats.readers.inference import analysis_name

FORMAT_VERSION = 1
METHODS = {"OR": "Obuchowski-Rockette", "DBM": "Dorfman-Berbaum-Metz"}
SCOPES = {
    "RRRC": "Readers and cases are random: the conclusions extend to other readers and other cases like these.",
    "FRRC": "Readers are fixed: the conclusions extend to other cases, but hold for these readers only.",
    "RRFC": "Cases are fixed: the conclusions extend to other readers, but hold for these cases only.",
}


def analyse_study(
    study: ReaderStudy,
    figure: str | None = None,
    *,
    readers: Sampling = "random",
    cases: Sampling = "random",
    only_modalities: Sequence[str] | None = None,
    only_readers: Sequence[str] | None = None,
    model: str | None = None,
    positive_at: float | None = None,
    effect: float | None = None,
    planned_readers: Sequence[int] = (),
    power: float = 0.8,
    seed: int = 0,
    **test: Any,
) -> dict[str, Any]:
    """Run every analysis that applies to a study, and return the results as strict JSON.

    Args:
        study: The study.
        figure: The figure of merit; by default the study's own.
        readers: See `ReaderStudy.compare`.
        cases: See `ReaderStudy.compare`.
        only_modalities: Analyse only these, in this order.
        only_readers: Analyse only these, and the model.
        model: A reader that is a standalone model. It is set against the others, and kept out of their means.
        positive_at: With `model`, the readers' lowest positive rating, to compare specificity at equal sensitivity.
        effect: A difference between two modalities, to size a new study for.
        planned_readers: The numbers of readers to size it for; by default as many as here, and twice as many.
        power: The power to size it for.
        seed: Of the bootstrap for `positive_at`.
        **test: `method` and `covariance` of `ReaderStudy.compare`.
    """
    if positive_at is not None and model is None:
        raise InputError("a positive rating is for comparing a model with the readers; name the model too")
    if planned_readers and effect is None:
        raise InputError("planning a study needs the effect that it should show, such as 0.05")
    name = study.figure_name(figure)
    humans = [reader for reader in only_readers or study.readers if reader != model]
    if not humans:
        raise InputError(f"the study has no reader besides {model!r}")
    people = study.select(only_modalities, humans)
    if model is not None:
        study = study.select(readers=[model, *humans])
    sampling: dict[str, Any] = {"figure": name, "readers": readers, "cases": cases}
    comparison = people.compare(**sampling, **test) if len(people.modalities) > 1 else None
    results: dict[str, Any] = {
        "version": FORMAT_VERSION,
        "paradigm": study.paradigm,
        "figure": name,
        "analysis": analysis_name(readers, cases),
        "modalities": people.modalities,
        "readers": people.readers,
        "model": model,
        "normal_cases": (~study.diseased).sum(),
        "diseased_cases": study.diseased.sum(),
        "lesions": study.lesion_counts.sum(),
        "figures": people.figures_of_merit(name),
        "means": comparison.modalities if comparison else people.mean_figures(**sampling),
        "comparison": comparison and _flat(comparison),
        "model_comparisons": {},
        "matched_specificity": {},
        "positive_at": positive_at,
        "sample_sizes": [],
        "power": power,
    }
    for modality in people.modalities if model is not None else ():
        results["model_comparisons"][modality] = study.compare_model(str(model), modality=modality, **sampling)
        if positive_at is not None:
            results["matched_specificity"][modality] = study.specificity_at_reader_sensitivity(
                str(model), positive_at, modality, readers, seed=seed
            )
    if effect is not None:
        sizes = planned_readers or (len(people.readers), 2 * len(people.readers))
        results["sample_sizes"] = [people.sample_size(size, effect, power=power, **sampling) for size in sizes]
    return plain(results)


def _flat(comparison: ModalityComparison) -> dict[str, Any]:
    """JSON has no tuples for keys, so the names move into the rows."""
    fields = asdict(comparison)
    for field, names in (("differences", ("first", "second")), ("reader_differences", ("reader", "first", "second"))):
        fields[field] = [dict(zip(names, key, strict=True)) | row for key, row in fields[field].items()]
    return fields


def describe_study(results: Mapping[str, Any]) -> str:
    """Return a sentence on the study's size."""
    modalities = len(results["modalities"])
    lesions = f" with {count(results['lesions'], 'lesion')}" if results["paradigm"] == "FROC" else ""
    return (
        f"{results['paradigm']} study: {count(len(results['readers']), 'reader')}, "
        f"{modalities} {'modality' if modalities == 1 else 'modalities'}, {count(results['normal_cases'])} normal and "
        f"{count(results['diseased_cases'], 'diseased case')}{lesions}. {SCOPES[results['analysis']]}"
    )


def figure_label(results: Mapping[str, Any]) -> str:
    """Return the figure of merit's name as a clinician knows it."""
    return "AUC" if results["figure"] == "Wilcoxon" else results["figure"]


def _describe_test(test: Mapping[str, Any]) -> str:
    if test["statistic"] is None:
        return "The modalities do not differ from case to case or from reader to reader, so there is no test."
    df = "infinity" if test["df"] is None else f"{test['df']:.2f}".removesuffix(".00")
    statistic = f"F({test['numerator_df']}, {df})" if test["distribution"] == "F" else f"chi-square({df})"
    p = p_statement(test["p_value"])
    verdict = "The modalities differ" if test["p_value"] < 0.05 else "No difference is shown, which is not equivalence"
    pairs = " Pairs are not adjusted for their number." if test["numerator_df"] > 1 else ""
    return f"{METHODS[test['method']]}: {statistic} = {test['statistic']:.2f}, {p}. {verdict}.{pairs}"


def study_tables(results: Mapping[str, Any]) -> list[Table]:
    """Return the main results, which the terminal and the page both show."""
    label, tables = figure_label(results), []
    if test := results["comparison"]:
        rows = [
            [f"{row['first']} minus {row['second']}", interval(row, signed), p_value(row["p_value"])]
            for row in test["differences"]
        ]
        header = ["Modalities", f"Difference in {label} (95% interval)", "p"]
        tables.append(Table("Do the modalities differ?", _describe_test(test), header, rows))
    if results["model_comparisons"]:
        rows = [
            [
                modality,
                *(interval(found[who], number) for who in ("model", "readers")),
                interval(found["difference"], signed),
                p_value(found["difference"]["p_value"]),
            ]
            for modality, found in results["model_comparisons"].items()
        ]
        remark = f"{label} of the model ({results['model']!r}) and of the readers on average, with 95% intervals."
        header = ["Modality", "Model", "Readers", "Model minus readers", "p"]
        tables.append(Table("The model against the readers", remark, header, rows))
    if results["matched_specificity"]:
        rows = [
            [
                modality,
                *(percent(found["mean"][rate]) for rate in ("sensitivity", "specificity")),
                interval(found["model_specificity"]),
                interval(found["difference"], points),
            ]
            for modality, found in results["matched_specificity"].items()
        ]
        remark = f"A reader calls a case positive at a rating of {results['positive_at']:g} or more."
        header = ["Modality", "Readers' sensitivity", "Readers' specificity", "Model's specificity", "Gain in points"]
        tables.append(Table("Specificity at the readers' sensitivity", remark, header, rows))
    means = results["means"].values()
    rows = [
        *([reader, *map(number, own)] for reader, *own in zip(results["readers"], *results["figures"], strict=True)),
        ["Mean", *(number(mean["value"]) for mean in means)],
        ["95% interval", *(f"{number(mean['low'])} to {number(mean['high'])}" for mean in means)],
    ]
    header = ["Reader", *(f"Modality {name}" for name in results["modalities"])]
    tables.append(Table(f"{label} by reader", "", header, rows))
    if sizes := results["sample_sizes"]:
        rows = [
            [str(size["readers"]), count(size["cases"]) if size["cases"] else "none suffice", percent(size["power"])]
            for size in sizes
        ]
        remark = (
            f"For {target(results['power'])} power to show a difference of {sizes[0]['effect']:g} in {label} between "
            "two modalities, two-sided at 5%, with cases mixed as in this study."
        )
        tables.append(Table("The size of a new study", remark, ["Readers", "Cases", "Power"], rows))
    return tables


def study_text(results: Mapping[str, Any]) -> str:
    """Return the main results for the terminal."""
    return f"{describe_study(results)}\n\n{tables_text(study_tables(results))}"
