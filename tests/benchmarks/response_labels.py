"""Flipped labels: ``python -m tests.benchmarks.response_labels [repair]``. Needs cleanlab. Resumes where it stopped."""

import sys
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from cleanlab.rank import get_label_quality_scores
from ignite.engine import Events
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from monai_reshape.handlers import ResponseScoreHandler
from monai_reshape.response import response_scores
from tests.benchmarks import response_setup as setup
from tests.benchmarks.response_setup import SEEDS, auc, predict, shuffled, stored

# Data: the network, its epochs, and cleanlab's folds and most epochs.
RECIPES = {
    "PneumoniaMNIST": (setup.small_network, 30, 5, 6),
    "NIH": (setup.pretrained_network, 8, 3, 3),
    "BreastMNIST*": (setup.small_network, 30, 5, 12),
}
RATES = (0.3, 0.1)
CHECKED = (0.05, 0.10, 0.15, 0.20, 0.25, 0.30, 0.35)
RETRAINING = {"PneumoniaMNIST": (12, (0.1, 0.2, 0.3)), "NIH": (3, (0.15, 0.30))}
REPAIRERS = ("Handler", "Final loss")


def load(data, seed):
    """Return (images, true labels) for training, validation and test."""
    if data == "NIH":
        images, labels = setup.resized(setup.nih_images(96), 64), setup.nih_labels("Effusion")
        return [(images[rows], labels[rows]) for rows in setup.nih_split(seed)]
    (images, labels), *held_out = (
        setup.medmnist(data.split("MNIST")[0].lower(), part) for part in ("train", "val", "test")
    )
    rows = shuffled(len(images), seed)[:2000]
    return [(images[rows], labels[rows]), *held_out]


def flipped(labels, rate, seed):
    return torch.where(shuffled(len(labels), 1000 + seed) < rate * len(labels), 1 - labels, labels)


def validation_auc(network, validation):
    return auc(predict(network.eval(), validation[0]).softmax(1)[:, 1], validation[1])


def held_out_probabilities(data, seed, images, noisy, validation):
    """Cross-validate the same network, each fold stopped at its best epoch on the clean validation labels."""
    build, _, folds, epochs = RECIPES[data]
    found = torch.zeros(len(images), 2)
    for fit, rest in StratifiedKFold(folds, shuffle=True, random_state=seed).split(noisy, noisy):
        network, tried = build(seed), []
        engine, loader = setup.trainer(network, images[fit], noisy[fit])
        for _ in range(epochs):
            engine.run(loader, 1)
            tried.append((validation_auc(network, validation), predict(network, images[rest]).softmax(1)))
        found[rest] = max(tried, key=lambda trial: trial[0])[1]
    return found.numpy()


def linear_probabilities(data, seed, images, noisy, validation):
    """Cross-validate logistic regression on pixels or, for NIH, on the pretrained network's features."""
    if data == "NIH":
        network = setup.pretrained_network(seed).eval()
        network.head = torch.nn.Identity()
        images, validation = predict(network, images), (predict(network, validation[0]), validation[1])
    rows, held_out = images.flatten(1).numpy(), validation[0].flatten(1).numpy()
    models = [LogisticRegression(C=c, max_iter=300).fit(rows, noisy) for c in (1e-4, 1e-3, 1e-2, 1e-1)]
    best = max(models, key=lambda model: auc(model.decision_function(held_out), validation[1]))
    return cross_val_predict(best, rows, noisy, cv=10, method="predict_proba")


def suspicions(data, rate, seed):
    """Return each method's suspicion of each training label, and which were flipped."""
    (images, labels), validation, _ = load(data, seed)
    noisy, (build, epochs, _, _) = flipped(labels, rate, seed), RECIPES[data]
    network = build(seed)
    engine, loader = setup.trainer(network, images, noisy)
    handler, losses, validated = ResponseScoreHandler(network), torch.zeros(epochs, len(images)), []
    handler.attach(engine)

    @engine.on(Events.ITERATION_COMPLETED)
    def keep_losses():
        batch, logits = engine.state.batch, engine.state.output["pred"]
        losses[engine.state.epoch - 1, batch["index"]] = F.cross_entropy(logits, batch["label"], reduction="none")

    engine.add_event_handler(Events.EPOCH_COMPLETED, lambda: validated.append(validation_auc(network, validation)))
    engine.run(loader, epochs)
    scores = {
        "Handler": -handler.table().sort_values("index")["rank"].to_numpy(),
        "Default, final network": -response_scores(network, images, images, noisy),
        "Final loss": F.cross_entropy(predict(network.eval(), images), noisy, reduction="none"),
        "Loss, all epochs": losses.mean(0),
        "Loss, early epochs": losses[: np.argmax(validated) + 2].mean(0),  # an epoch's losses lag its validation
    }
    for name, probabilities in (("network", held_out_probabilities), ("linear", linear_probabilities)):
        quality = get_label_quality_scores(noisy.numpy(), probabilities(data, seed, images, noisy, validation))
        scores[f"cleanlab, {name}"] = -quality
    return {name: torch.as_tensor(values) for name, values in scores.items()}, noisy != labels


def stored_suspicions(data, rate, seed):
    return stored(f"labels-{data}-{rate}-{seed}", partial(suspicions, data, rate, seed))


def most_suspect(scores, share):
    return scores.argsort(descending=True, stable=True)[: round(share * len(scores))]


def share_found(scores, wrong, checked):
    return float(wrong[most_suspect(scores, checked)].sum() / wrong.sum())


def retrained(data, seed, method, checked):
    """Mend the labels among the `checked` share that `method` suspects most, train anew, and test."""
    (images, labels), _, (test_images, test_labels) = load(data, seed)
    mended, rows = flipped(labels, 0.3, seed), most_suspect(stored_suspicions(data, 0.3, seed)[0][method], checked)
    mended[rows] = labels[rows]
    network = RECIPES[data][0](seed)
    engine, loader = setup.trainer(network, images, mended)
    engine.run(loader, RETRAINING[data][0])
    scores = predict(network.eval(), test_images).softmax(1)[:, 1]
    return {"accuracy": float(((scores > 0.5) == test_labels).float().mean()), "AUC": auc(scores, test_labels)}


def repair_row(data, seed, checked):
    row = {}
    for name in REPAIRERS:
        method = name if 0 < checked < 1 else REPAIRERS[0]  # checking none or all is the same for every method
        tested = stored(f"repair-{data}-{method}-{checked}-{seed}", partial(retrained, data, seed, method, checked))
        row |= {f"{name}: {figure}": value for figure, value in tested.items()}
    return row


if __name__ == "__main__":
    runs = {(data, rate): [stored_suspicions(data, rate, seed) for seed in SEEDS] for data in RECIPES for rate in RATES}
    for title, figure in (
        ("AUC", lambda scores, wrong, _: auc(scores, wrong)),
        ("Share of flips missed", lambda scores, wrong, rate: 1 - share_found(scores, wrong, rate)),
    ):
        rows = {
            f"{data}, {rate:.0%}{'*' * (rate != 0.3)}": [
                {name: figure(values, wrong, rate) for name, values in scores.items()} for scores, wrong in seeds
            ]
            for (data, rate), seeds in runs.items()
        }
        setup.print_table(title, rows)
    for data in RETRAINING:
        rows = {
            name: [
                {f"{share:.0%}": share_found(scores[name], wrong, share) for share in CHECKED}
                for scores, wrong in runs[data, 0.3]
            ]
            for name in REPAIRERS
        }
        setup.print_table(f"{data}: flips found after checking", rows, digits=2)
    for data, (_, shares) in RETRAINING.items() if "repair" in sys.argv else ():
        rows = {f"{share:.0%}": [repair_row(data, seed, share) for seed in SEEDS] for share in (0, *shares, 1)}
        setup.print_table(f"{data}: checked", rows)
