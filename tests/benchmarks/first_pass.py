"""What the first pass changes on real images: python -m tests.benchmarks.first_pass RUN FOLDER

RUN is a run of ``cxr`` with a test split, such as `deployed`'s ``default``. FOLDER keeps its exports.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd

from monai_reshape import jobs, load, stats
from monai_reshape.deployment.onnx_runtime import OnnxClassifier
from tests.benchmarks.jobs import print_header, print_row


def main(run, folder):
    def export(name, **options):
        return (
            folder / name
            if (folder / name).exists()
            else jobs.export(run_dir=run, output_dir=folder / name, first_pass=True, **options)
        )

    models = {"float32": load(run, first_pass=False), "bfloat16": load(run, first_pass=True)}
    cohort = models["float32"].predictor.cohort()
    cohort.keep(cohort.within("test"))
    files, labels, found = cohort.files, cohort.images[cohort.task.label_columns].to_numpy(), {}
    ways = {f"torch, {name}": lambda model=model: model.predict(files) for name, model in models.items()}
    exports = {"float32": export("default"), "int8": export("default")}
    if models["float32"].predictor.record.members == 1:
        exports["int8, --tta none"] = export("no flips", tta="none")
    for name, path in exports.items():
        classifier = OnnxClassifier(path, len(files), first_pass=name != "float32")
        ways[f"ONNX, {name}"] = lambda each=classifier: each.predict(list(map(str, files)), files)[0]
    print_header("Scored in", "Time", "Scores that moved", "Decisions changed", "Mean AUC", "Mean sensitivity")
    for name, predict in ways.items():
        start = time.perf_counter()
        table = predict()
        seconds = time.perf_counter() - start
        found[name] = scores, calls = [
            table[column].to_numpy(float).reshape(labels.shape) for column in ("score", "decision")
        ]
        exact_scores, exact_calls = next(iter(found.values()))
        aucs = [stats.Roc(own, truth).auc() for own, truth in zip(scores.T, labels.T, strict=True)]
        sensitivity = pd.DataFrame(calls).where(labels == 1).mean().mean()
        moved = (np.abs(scores - exact_scores) > 1e-5).any(1).mean()
        changed = f"{(calls != exact_calls).sum()} of {calls.size:,}"
        print_row(name, seconds, f"{moved:.0%}", changed, f"{np.mean(aucs):.4f}", f"{sensitivity:.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("folder", type=Path)
    main(**vars(parser.parse_args()))
