"""One-class detection: ``python -m tests.benchmarks.response_one_class``. Resumes where it stopped."""

from functools import partial

import numpy as np
import torch
from sklearn.svm import OneClassSVM

from monai_reshape.networks import OneClassAutoencoder
from monai_reshape.response import FineTuning, response_scores
from monai_reshape.stats import average_precision
from tests.benchmarks import response_setup as setup
from tests.benchmarks.response_setup import SEEDS, auc, shuffled, stored

# Case: side, width, epochs. The paper has 64, 64, 200.
CASES = {
    "BCCD, grey": (32, 32, 60),
    "BCCD, red channel*": (32, 32, 60),
    "BCCD, true size*": (32, 32, 60),
    "PneumoniaMNIST*": (32, 32, 60),
}
PAPER_SAMPLES = 200


def measure(case, seed):
    side, width, epochs = CASES[case]
    if case.startswith("BCCD"):
        images, kinds = setup.blood_cells(side, case.split(", ")[1].rstrip("*"))
    else:
        images, kinds = setup.medmnist("pneumonia", "train")
        images = setup.resized(images, side)
    order = shuffled(len(images), seed)
    normal, abnormal = order[kinds[order] == 0], order[kinds[order] > 0]
    train, test = images[normal[:1000]], torch.cat([normal[1000:2271], abnormal[:731]])
    samples, kinds = images[test], kinds[test].numpy()
    torch.manual_seed(seed)
    network = OneClassAutoencoder(side, width).to(memory_format=torch.channels_last)
    network = setup.trained(f"{case}-{seed}", network, train, None, epochs, batch_size=128)

    # As in the paper, the SVM picks its setting on the test labels, which flatters it.
    machines = [
        OneClassSVM(gamma=2.0**power, nu=nu).fit(train.flatten(1)) for power in (-7, -4, -1, 2) for nu in (0.01, 0.09)
    ]
    few = shuffled(len(test), seed)[:PAPER_SAMPLES].numpy()
    scores = {
        "Default": (-response_scores(network, samples, train), kinds),
        "Paper": (-response_scores(network, samples[few], train, method=FineTuning(references=50)), kinds[few]),
        "Reconstruction error": ((setup.predict(network, samples) - samples).square().mean((1, 2, 3)), kinds),
        "One-class SVM": (
            max((-m.decision_function(samples.flatten(1)) for m in machines), key=lambda s: auc(s, kinds)),
            kinds,
        ),
    }
    return {name: figures(np.asarray(values), truth) for name, (values, truth) in scores.items()}


def figures(scores, kinds):
    found = {
        "AUC": auc(scores, kinds),
        "PR-AUC, normal positive": float(average_precision(-scores, kinds == 0)),
        "PR-AUC, abnormal positive": float(average_precision(scores, kinds > 0)),
    }
    for name, other in (("AUC, white cells alone", 2), ("AUC, platelets alone", 1)):
        if kinds.max() == 2:
            found[name] = auc(scores[kinds != other], kinds[kinds != other])
    return found


if __name__ == "__main__":
    runs = {
        case: [stored(f"one-class-{case}-{seed}", partial(measure, case, seed)) for seed in SEEDS] for case in CASES
    }
    for figure in runs["BCCD, grey"][0]["Default"]:
        rows = {
            case: [{method: found[figure] for method, found in run.items()} for run in seeds]
            for case, seeds in runs.items()
            if figure in seeds[0]["Default"]
        }
        setup.print_table(figure, rows)
