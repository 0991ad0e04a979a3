"""``inference.yaml``: an unlabelled folder in, scores and decisions out."""

from pathlib import Path

import pandas as pd
from monai.engines import Evaluator

from monai_reshape import ranks, stats
from monai_reshape.data import FileBatches
from monai_reshape.errors import InputError, listing
from monai_reshape.radiographs import NotAnImageError
from monai_reshape.tables import list_files, write_table
from monai_reshape.workflows.output_folder import OutputFolder
from monai_reshape.workflows.results import describe_positive, score_images, write_json
from monai_reshape.workflows.run_folder import OPERATING_POINT, RunFolder


def files_below(folder: Path) -> list[Path]:
    """Return every file that may be an image; radiographs often have no extension."""
    return [folder / name for name in list_files(folder)]


def score_folder(
    run: RunFolder, output: OutputFolder, folder: Path, batches: FileBatches, evaluator: Evaluator
) -> None:
    """Write ``predictions.csv`` for the readable images. If others failed, list them in ``failures.csv`` and raise."""
    point = run.operating_point
    output.claim()
    scores = score_images(evaluator)
    errors = {position: error for shard in ranks.gather(batches.failures) for position, error in shard.items()}
    failures = {position: str(error) for position, error in errors.items() if not isinstance(error, NotAnImageError)}
    passed_over = len(errors) - len(failures)
    failures |= {position: f"{batches.files[position]}: no finite score" for position in scores.index[scores.isna()]}
    scores = scores.dropna()
    names = pd.Series([file.relative_to(folder).as_posix() for file in batches.files], name="image")

    def write() -> None:
        if scores.empty and not failures:
            raise InputError(f"there is no image among the {len(names)} files below {folder}; check --dataset_dir")
        decisions = stats.decide(scores.to_numpy(), point.threshold).astype(int)
        write_json(output.path / OPERATING_POINT, point.to_dict())
        if failures:
            causes = pd.Series(failures).sort_index()
            write_table(output.path / "failures.csv", names[causes.index].to_frame().assign(error=causes))
        table = names[scores.index].to_frame().assign(score=scores, decision=decisions)
        write_table(output.path / "predictions.csv", table)
        print(
            f"Scored {len(scores):,} images; {decisions.sum():,} are positive "
            f"({describe_positive(run.config['target'], run.config['positive'])}). "
            f"Passed over {passed_over:,} files that are not images.",
            point.promise,
            f"Scores: {output.path / 'predictions.csv'}",
            sep="\n",
            flush=True,
        )
        if failures:
            raise InputError(
                f"{len(failures):,} images have no score; {output.path / 'failures.csv'} lists them:\n  "
                + listing(causes.tolist(), "\n  ")
            )

    try:
        ranks.on_first_rank(write)
    finally:
        output.release()
