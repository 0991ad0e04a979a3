"""`monai-reshape report`: the HTML report from any model's table of scores."""

import argparse
from pathlib import Path
from typing import Any

from monai_reshape.cli import options
from monai_reshape.errors import InputError

DEFAULT_OUTPUT = Path("report.html")


def add_parser(subparsers: Any) -> None:
    """Add the subcommand."""
    parser = subparsers.add_parser(
        "report",
        help="evaluate one model's scores and write an HTML report",
        description="Evaluate one model. The threshold is the one given, the run folder's, or one from the table's "
        "calibration and validation rows; failing those it is chosen on the test rows, and the report says so.",
    )
    parser.add_argument("scores", type=Path, help="a CSV or xlsx table with a score and a label a row, or a run folder")
    parser.add_argument("-o", "--output", metavar="FILE", type=Path, help=f"the report (default: {DEFAULT_OUTPUT})")
    threshold = parser.add_mutually_exclusive_group()
    threshold.add_argument("--threshold", metavar="SCORE", type=float, help="a threshold chosen on other patients")
    threshold.add_argument(
        "--operating-point", metavar="FILE", type=Path, dest="threshold", help=f"a run's {options.OPERATING_POINT_FILE}"
    )
    parser.add_argument("--prevalence", metavar="SHARE", type=options.rate, help="also give PPV and NPV at this one")
    parser.add_argument(
        "--subgroups", metavar="COLUMN", nargs="*", help="default: such as sex, age, view, vendor, site"
    )
    parser.add_argument("--images", metavar="DIR", type=Path, help="the images, for pictures of the worst errors")
    parser.add_argument("--title", default="Model evaluation", help="the report's heading")
    options.add_table_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    """Write the report and print its main figures."""
    from monai_reshape import reports, tables
    from monai_reshape.cli.scores import read_scores, table_path
    from monai_reshape.cli.thresholds import find_threshold, run_folder

    output = arguments.output or DEFAULT_OUTPUT
    options.check_outputs(output, arguments.json)
    if arguments.output is None and output.exists() and Path(options.OPERATING_POINT_FILE).exists():
        raise InputError(f"this folder holds a run's own {output}; name the new report with --output")
    predictions = read_scores(arguments.scores, arguments, arguments.score_column)
    threshold, notices = find_threshold(arguments.scores, predictions, arguments, arguments.threshold)
    load_image = None
    if arguments.images is not None:
        from monai_reshape.cli.pictures import image_loader

        load_image = image_loader(arguments.images, predictions)
    splits, folder = None, run_folder(arguments.scores)
    if folder and (folder / "splits.csv").is_file() and arguments.split == "test":
        splits = tables.read_table(folder / "splits.csv")
        if "label" in splits:
            splits["label"] = tables.parse_binary(splits, "label")

    results = reports.evaluate(
        predictions,
        threshold,
        arguments.specificity,
        arguments.seed,
        replicates=arguments.replicates,
        prevalence=arguments.prevalence,
    )
    results["warnings"] += notices
    columns = predictions.attrs["columns"]
    reports.write_report(
        output,
        predictions,
        results,
        title=arguments.title,
        positive=arguments.positive and " or ".join(arguments.positive),
        splits=splits,
        subgroups=arguments.subgroups,
        load_image=load_image,
        settings={"table": table_path(arguments.scores).name}
        | {f"{role} column": name for role, name in columns.items()},
    )
    options.write_json(arguments.json, results)
    print(reports.summary_text(results))
    print(f"Wrote {output}")
