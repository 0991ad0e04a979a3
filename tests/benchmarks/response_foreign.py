"""Foreign images and mixed domains: ``python -m tests.benchmarks.response_foreign``. Resumes where it stopped."""

from functools import partial

import torch
import torch.nn.functional as F

from monai_reshape.response import FeatureRecorder, FineTuning, look_at, response_scores
from monai_reshape.response.layers import watching
from tests.benchmarks import response_setup as setup
from tests.benchmarks.response_setup import SEEDS, auc, resized, shuffled, stored


def averaged_features(network, images):
    """The usual features of the distance methods, channel means, at the depths that the default reads."""
    recorder = FeatureRecorder(network)
    look_at(recorder, images[:2])
    parts = {network.get_submodule(layer): [] for layer in recorder.layers}

    def see(layer, inputs, _):
        parts[layer].append(inputs[0].mean((2, 3)) if inputs[0].ndim == 4 else inputs[0])

    with watching(parts, see):
        logits = setup.predict(network, images)
    return [torch.cat(values).double() for values in parts.values()], logits


def mahalanobis(reference, labels, samples, shrinkage):
    """Lee et al. (2018): the distance to the nearest class mean, under a shared covariance."""
    means = torch.stack([reference[labels == label].mean(0) for label in (0, 1)])
    covariance = (reference - means[labels]).T.cov()
    precision = torch.linalg.inv(covariance + shrinkage * covariance.diag().mean() * torch.eye(len(covariance)))
    return torch.stack([((samples - mean) @ precision * (samples - mean)).sum(1) for mean in means]).amin(0)


def neighbours(reference, samples, k, normalized):
    """Sun et al. (2022): the distance to the k-th nearest reference image other than the sample itself."""
    k += samples is reference
    if normalized:
        reference, samples = F.normalize(reference), F.normalize(samples)
    return torch.cdist(samples, reference).kthvalue(k).values


def compare(network, train, labels, tuning, test):
    """Return each method's AUC on `test`. `tuning`, on which baselines choose their settings, is (images, foreign)."""
    known = averaged_features(network, train)
    seen = [known if images is train else averaged_features(network, images) for images, _ in (tuning, test)]
    methods = {
        "Mahalanobis": [partial(lambda r, x, s: mahalanobis(r, labels, x, s), s=s) for s in (1e-4, 1e-2, 1)],
        "Neighbours": [partial(neighbours, k=k, normalized=unit) for k in (1, 10, 50, 200) for unit in (True, False)],
    }
    logits, depths = seen[1][1], range(len(known[0]))
    scores = {
        "Default": -response_scores(network, test[0], train),
        "Paper, head": -response_scores(network, test[0], train, method=FineTuning(layers=1)),
        "Max softmax": -logits.softmax(1).amax(1),
        "Energy": -logits.logsumexp(1),
    }
    for name, settings in methods.items():
        for suffix, allowed in (("last layer", depths[-1:]), ("best layer", depths)):
            tried = [(auc(f(known[0][d], seen[0][0][d]), tuning[1]), d, f) for d in allowed for f in settings]
            _, depth, score = max(tried, key=lambda trial: trial[0])
            scores[f"{name}, {suffix}"] = score(known[0][depth], seen[1][0][depth])
    return {name: auc(values, test[1]) for name, values in scores.items()}


def mixture(own, foreign):
    return torch.cat([own, foreign]), torch.arange(len(own) + len(foreign)) >= len(own)


ALTERED = {"inverted": lambda x: 1 - x, "turned": lambda x: x.rot90(1, (2, 3)), "upside down*": lambda x: x.flip(2, 3)}
SOURCES = {
    "ultrasound": lambda: setup.medmnist("breast", "train")[0],
    "adult chests": lambda: setup.nih_images(96),
    "mammograms": lambda: setup.mammograms(96),
    "retinas*": lambda: setup.medmnist("retina", "train")[0],
}
FOREIGN = {"PneumoniaMNIST": [*ALTERED, *SOURCES], "NIH": [*ALTERED, "mammograms", "retinas*"]}


def foreign_images(data, kind, seed):
    if data == "NIH":
        images, labels, (train, *held_out) = (
            resized(setup.nih_images(96), 64),
            setup.nih_labels("Effusion"),
            setup.nih_split(seed),
        )
        own = [images[rows[shuffled(len(rows), seed)[:250]]] for rows in held_out]
        network, epochs = setup.pretrained_network(seed), 3
    else:
        images, labels = setup.medmnist("pneumonia", "train")
        train, tuning, test, _ = shuffled(len(images), seed).tensor_split([2000, 2250, 2750])
        own, network, epochs = [images[tuning], images[test]], setup.small_network(seed), 10
    network = setup.trained(f"{data}-{seed}", network, images[train], labels[train], epochs)
    if kind in ALTERED:
        foreign = [ALTERED[kind](part) for part in own]
    else:
        source = SOURCES[kind]()
        foreign = resized(source[shuffled(len(source), seed)[:500]], images.shape[-1]).chunk(2)
    return compare(network, images[train], labels[train], *map(mixture, own, foreign))


MIXED = (
    "PneumoniaMNIST + adult chests",
    "PneumoniaMNIST + darker",
    "PneumoniaMNIST + ultrasound",
    "NIH PA + AP",
    "PneumoniaMNIST + blurred*",
    "NIH + closer crop*",
)


def mixed_domains(case, seed):
    """800 images of one domain and 200 of another train the network, as in the paper's Table 6, and are then scored."""
    nih, abnormal = setup.nih_images(96), 1 - setup.nih_labels("No Finding")
    if case.startswith("NIH"):
        upright = torch.tensor((setup.nih_table()["View Position"] == "PA").to_numpy())
        first, second = (upright, nih) if "AP" in case else (shuffled(len(nih), 0) % 2 == 0, nih[..., 8:-8, 8:-8])
        domains = [(resized(images[rows], 64), abnormal[rows]) for images, rows in ((nih, first), (second, ~first))]
        network, epochs = setup.pretrained_network(seed), 3
    else:
        images, labels = setup.medmnist("pneumonia", "train")
        second = {
            "adult chests": (resized(nih, 28), abnormal),
            "darker": (images[3000:] ** 1.8, labels[3000:]),
            "blurred*": (resized(resized(images[3000:], 20), 28), labels[3000:]),
            "ultrasound": setup.medmnist("breast", "train"),
        }[case.split(" + ")[1]]
        domains, network, epochs = [(images[:3000], labels[:3000]), second], setup.small_network(seed), 10
    train, tuning, labels = [], [], []
    for (images, given), count in zip(domains, (800, 200), strict=True):
        used, spare, _ = shuffled(len(images), seed).tensor_split([count, count + 200])
        train, tuning, labels = [*train, images[used]], [*tuning, images[spare]], [*labels, given[used]]
    test, labels = mixture(*train), torch.cat(labels)
    network = setup.trained(f"{case}-{seed}", network, test[0], labels, epochs)
    return compare(network, test[0], labels, mixture(*tuning), test)


if __name__ == "__main__":
    mixed = {case: [stored(f"mixed-{case}-{s}", partial(mixed_domains, case, s)) for s in SEEDS] for case in MIXED}
    setup.print_table("Training set", mixed)
    foreign = {
        f"{data}: {kind}": [stored(f"foreign-{data}-{kind}-{s}", partial(foreign_images, data, kind, s)) for s in SEEDS]
        for data, kinds in FOREIGN.items()
        for kind in kinds
    }
    setup.print_table("Trained on: foreign images", foreign)
