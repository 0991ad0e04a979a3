"""`monai-reshape report`: the HTML report from any model's table of scores."""

import argparse
from pathlib import Path
from typing import Any

from monai_reshape.cli import options
from monai_reshape.errors import InputError
from monai_reshape.run_files import BREASTS, OPERATING_POINT

DEFAULT_OUTPUT = Path("report.html")
MATCHING = ("findings", "ignored", "radius", "min_overlap", "max_marks")


def add_parser(subparsers: Any) -> None:
    """Add the subcommand."""
    parser = subparsers.add_parser(
        "report",
        help="evaluate one model's scores and write an HTML report",
        description="Evaluate one model. The threshold is the one given, the run folder's, or one from the table's "
        "calibration and validation rows; failing those it is chosen on the test rows, and the report says so.",
    )
    parser.add_argument(
        "scores", type=Path, nargs="?", help="a CSV or xlsx table of scores and labels, or a run folder"
    )
    parser.add_argument("-o", "--output", metavar="FILE", type=Path, help=f"the report (default: {DEFAULT_OUTPUT})")
    threshold = parser.add_mutually_exclusive_group()
    threshold.add_argument("--threshold", metavar="SCORE", type=float, help="a threshold chosen on other patients")
    threshold.add_argument(
        "--operating-point", metavar="FILE", type=Path, dest="threshold", help=f"a run's {OPERATING_POINT}"
    )
    parser.add_argument("--prevalence", metavar="SHARE", type=options.rate, help="also give PPV and NPV at this one")
    parser.add_argument(
        "--subgroups", metavar="COLUMN", nargs="*", help="default: such as sex, age, view, vendor, site"
    )
    parser.add_argument("--images", metavar="DIR", type=Path, help="the images, for pictures of the worst errors")
    parser.add_argument("--title", default="Model evaluation", help="the report's heading")
    options.add_table_options(parser)
    froc = parser.add_argument_group("finding lesions (FROC)")
    froc.add_argument("--marks", metavar="FILE", type=Path, help="a table of image, position and score, one mark a row")
    froc.add_argument("--lesions", metavar="FILE", type=Path, help="a table of image and box or sphere")
    froc.add_argument("--cases", metavar="FILE", type=Path, help="all images that were read, in place of scores")
    froc.add_argument("--findings", metavar="NAME", nargs="+", help="the kinds of lesion that count")
    froc.add_argument("--ignored", metavar="FILE", type=Path, help="regions where a mark is neither true nor false")
    froc.add_argument("--radius", metavar="DISTANCE", type=float, help="match by distance from a lesion's centre")
    froc.add_argument("--min-overlap", metavar="SHARE", type=float, help="match boxes by intersection over union")
    froc.add_argument("--max-marks", metavar="N", type=int, help="the limit on marks an image")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    """Write the report and print its main figures."""
    from monai_reshape import reports

    output = arguments.output or DEFAULT_OUTPUT
    options.check_outputs(output, arguments.json)
    if arguments.output is None and output.exists() and Path(OPERATING_POINT).exists():
        raise InputError(f"this folder holds a run's own {output}; name the new report with --output")
    wants_froc = any(getattr(arguments, name) is not None for name in ("marks", "lesions", "cases", *MATCHING))
    if wants_froc and None in (arguments.marks, arguments.lesions):
        raise InputError("FROC needs both --marks and --lesions")
    if (arguments.scores is None) == (arguments.cases is None):
        raise InputError("give either a table of scores or, for FROC alone, --cases with --marks and --lesions")

    if arguments.scores is None:
        results = {"detection": _detection(arguments, arguments.cases)}
        reports.write_detection_report(output, results["detection"], arguments.title)
    else:
        results = _report_scores(arguments, output)
        print(reports.summary_text(results))
    if wants_froc:
        print(reports.detection_text(results["detection"]))
    options.write_json(arguments.json, results)
    print(f"Wrote {output}")


def _report_scores(arguments: argparse.Namespace, output: Path) -> dict[str, Any]:
    from monai_reshape import reports
    from monai_reshape.cli import runs
    from monai_reshape.cli.scores import read_scores, table_path
    from monai_reshape.cli.thresholds import find_threshold
    from monai_reshape.reports.cases import in_test

    predictions = read_scores(arguments.scores, arguments, arguments.score_column)
    if "image" not in predictions and (arguments.images or arguments.marks):
        raise InputError("--images and --marks need a column that names each image; choose it with --image-column")
    threshold, notices = find_threshold(arguments.scores, predictions, arguments, arguments.threshold)
    positive, run_notices = runs.run_description(arguments.scores)
    load_image = None
    if arguments.images is not None:
        from monai_reshape.cli.pictures import image_loader

        load_image = image_loader(arguments.images, predictions)

    results = reports.evaluate(
        predictions,
        threshold,
        arguments.specificity,
        arguments.seed,
        replicates=arguments.replicates,
        prevalence=arguments.prevalence,
        unit="breast" if table_path(arguments.scores).name == BREASTS else "image",
    )
    results["warnings"] += run_notices + notices
    if arguments.marks is not None:
        test = predictions[in_test(predictions)]
        results["detection"] = _detection(arguments, test["image"], labels=test["label"], patients=test.get("patient"))
    columns = {f"{role} column": name for role, name in predictions.attrs["columns"].items()}
    reports.write_report(
        output,
        predictions,
        results,
        title=arguments.title,
        positive=" or ".join(arguments.positive) if arguments.positive else positive,
        splits=runs.run_splits(arguments.scores) if arguments.split == "test" else None,
        subgroups=arguments.subgroups,
        load_image=load_image,
        detection=results.get("detection"),
        settings={"table": table_path(arguments.scores).name, **columns},
    )
    return results


def _detection(arguments: argparse.Namespace, cases: Any, **known: Any) -> dict[str, Any]:
    from monai_reshape import reports

    chosen = {name: getattr(arguments, name) for name in (*MATCHING, "replicates", "seed")}
    return reports.evaluate_detection(arguments.marks, arguments.lesions, cases, **known, **chosen)
