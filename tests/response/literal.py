"""Algorithm 1 as printed: the oracle of the tests, and the peer of the speed benchmark."""

import copy

import torch
import torch.nn.functional as F


def literal_scores(network, samples, reference, layers, labels=None, steps=100, optimizer=torch.optim.Adam, lr=1e-3):
    """`layers` are module names; "" is the whole network. Images of one shape in and out mean an autoencoder."""
    network = copy.deepcopy(network).eval().requires_grad_(False)
    outputs = network(samples[:1])
    reconstructs, single = outputs.shape == samples[:1].shape, outputs.numel() == 1
    several = labels is not None and labels.ndim == 2

    def predictions(model):
        with torch.no_grad():
            raw = torch.cat([model(batch) for batch in reference.split(32)])
        return raw if reconstructs else raw.sigmoid() if single or several else raw.softmax(1)

    before, scores = predictions(network), []
    for place, sample in enumerate(samples.split(1)):
        label = None if labels is None else labels[place : place + 1]
        if label is None and not reconstructs:
            label = network(sample) > 0 if single else network(sample).argmax(1)
        model = copy.deepcopy(network)
        weights = [weight.requires_grad_() for name in layers for weight in model.get_submodule(name).parameters()]
        tuner = optimizer(weights, lr=lr)
        for _ in range(steps):
            output = model(sample)
            if reconstructs:
                loss = F.mse_loss(output, sample)
            elif single or several:
                loss = F.binary_cross_entropy_with_logits(output, label.to(output).reshape(output.shape))
            else:
                loss = F.cross_entropy(output, label)
            tuner.zero_grad()
            loss.backward()
            tuner.step()
        scores.append(-(predictions(model) - before).double().square().sum())
    return torch.stack(scores)
