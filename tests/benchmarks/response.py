"""The response score against Algorithm 1 as printed: ``python -m tests.benchmarks.response``.

The literal loop is timed on a few samples and scaled, since its cost is the same for each. Weights are random or
briefly trained, and the images are synthetic: neither changes the work. ResNet-50 runs at 64 pixels to keep this short;
larger images favour the fast path, whose other costs do not grow with them.
"""

from tests.benchmarks.timing import print_ratios, use_one_core

use_one_core()

import time  # noqa: E402

import torch  # noqa: E402
import torch.nn.functional as F  # noqa: E402
from scipy.stats import spearmanr  # noqa: E402

from monai_reshape.networks import OneClassAutoencoder, RadiographClassifier  # noqa: E402
from monai_reshape.response import FineTuning, fine_tuned_responses, response_scores  # noqa: E402
from monai_reshape.response.layers import weight_layers  # noqa: E402
from tests.response.literal import literal_scores  # noqa: E402

COUNT = 1000
clock = time.perf_counter


def timed(function, *arguments, **options):
    start = clock()
    result = function(*arguments, **options)
    return result, clock() - start


def blobs(count, side):
    coarse = torch.rand(count, 1, 4, 4) * torch.rand(count, 1, 1, 1)
    return F.interpolate(coarse, side, mode="bilinear") * 0.9 + 0.1 * torch.rand(count, 1, side, side)


@torch.no_grad()
def forward(network, images):
    return [network(batch) for batch in images.split(32)]


def literal_seconds_each(network, samples, reference, layers, expected):
    """Time the loop without its one pass for the original predictions, and check that it agrees."""
    _, shared = timed(forward, network, reference)
    scores, seconds = timed(literal_scores, network, samples, reference, layers)
    torch.testing.assert_close(expected[: len(samples)], scores, rtol=0.02, atol=0)
    return (seconds - shared) / len(samples)


def classifier():
    network, samples, reference = RadiographClassifier("resnet50", 64, outputs=2), blobs(COUNT, 64), blobs(COUNT, 64)
    forward(network.train(), reference[:256])  # gives batch normalisation its statistics
    forward(network.eval(), reference[:64])
    _, passes = timed(forward, network, torch.cat([samples, reference]))
    exact, exact_seconds = timed(response_scores, network, samples, reference, method=FineTuning(layers=1))
    _, default_seconds = timed(response_scores, network, samples, reference)
    literal = COUNT * literal_seconds_each(network, samples[:3], reference, ["head"], exact)
    for name, seconds in (("the paper's", exact_seconds), ("the default", default_seconds)):
        work = f"ResNet-50 head, 1,000 x 1,000, {name} ({seconds / passes:.2f} forward passes an image)"
        print_ratios(work, {"ours": seconds, "literal loop": literal})


def autoencoder(side, count):
    network, samples, reference = OneClassAutoencoder(side), blobs(count, side), blobs(COUNT, side)
    optimizer = torch.optim.Adam(network.parameters())
    for batch in reference.split(32):
        optimizer.zero_grad()
        F.mse_loss(network(batch), batch).backward()
        optimizer.step()
    layers = list(weight_layers(network.eval(), samples[:1]))[-2:]
    exact, seconds = timed(fine_tuned_responses, network, samples, reference)
    literal = len(samples) * literal_seconds_each(network, samples[:3], reference, layers, exact.scores)
    print_ratios(f"Autoencoder at {side} pixels, {count} x 1,000, exact", {"ours": seconds, "literal loop": literal})
    sampled, seconds = timed(fine_tuned_responses, network, samples, reference, settings=FineTuning(references=50))
    work = f"The same, 50 references (rank correlation {spearmanr(exact.scores, sampled.scores).statistic:.3f})"
    print_ratios(work, {"ours": seconds, "literal loop": literal})


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    classifier()
    autoencoder(32, 64)
    autoencoder(64, 24)
