"""``monai-reshape predict EXPORT FILES``: decisions from an export's ONNX file, without torch."""

import argparse
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from monai_reshape.errors import InputError
from monai_reshape.run_files import PREDICTIONS, STUDIES


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser("predict", help="decide on chest radiographs with an export, quickly")
    parser.add_argument("export", type=Path, help="what export.yaml wrote")
    parser.add_argument("images", type=Path, nargs="+", help="files or folders")
    parser.add_argument("-o", "--output-dir", type=Path, required=True, help="a new or empty folder")
    parser.add_argument(
        "--first-pass",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="score many images in int8, and in float32 only near a threshold",
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    import pandas as pd

    from monai_reshape.deployment.decisions import decisions_text, scope_text, study_table
    from monai_reshape.deployment.failures import check_all_scored, failures_among, write_failures
    from monai_reshape.deployment.onnx_runtime import OnnxClassifier
    from monai_reshape.tables import write_table
    from monai_reshape.tables.folders import expand_folders

    output = arguments.output_dir
    if find_spec("onnxruntime") is None:
        raise InputError("this needs another package: pip install onnxruntime")
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise InputError(f"{output} exists and is not an empty folder; name a new one")
    found = expand_folders(arguments.images)
    names, files = [each.name for each in found], [each.source for each in found]
    classifier = OnnxClassifier(arguments.export, max(len(files), 1), arguments.first_pass)
    table, errors = classifier.predict(names, files)
    failures = failures_among(errors, [each.named for each in found])
    write_failures(output, pd.Series(names, dtype=object), failures)
    if len(table):
        write_table(output / STUDIES, study_table(table, classifier.task))
        write_table(output / PREDICTIONS, table)
        lines = scope_text(table) + decisions_text(table, classifier.task, classifier.points)
        print(*lines, *classifier.first_pass.summary("int8"), f"Scores: {output / PREDICTIONS}", sep="\n")
    check_all_scored(failures, len(table), f"the {len(files):,} files", output)
