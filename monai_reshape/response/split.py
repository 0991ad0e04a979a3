"""Cutting a network into the part that fine-tuning leaves alone, which runs once, and the part that it changes."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx, nn


@dataclass(frozen=True)
class SplitNetwork:
    """``tail(*frozen(images))`` is the network's output. `tail` keeps the names of the network's parameters."""

    frozen: Callable[[Tensor], tuple[Tensor, ...]]
    tail: nn.Module


def split_network(network: nn.Module, adapted: Collection[nn.Parameter], example: Tensor) -> SplitNetwork:
    """Split `network` before everything that depends on `adapted`; skip connections may cross the cut.

    Only the modules that contain an adapted layer are traced. If they cannot be, or the parts do not reproduce the
    output for the one image `example`, the whole network is the tail, which is slower but gives the same scores.
    """
    try:
        split = _cut(network, set(adapted), example)
        inputs, expected = split.frozen(example), network(example)
        for _ in range(2):  # the second pass shows a tail that overwrites its inputs
            torch.testing.assert_close(split.tail(*inputs), expected)
    except Exception:  # tracing runs the user's code on stand-ins, which can raise anything
        return unsplit(network)
    return split


def unsplit(network: nn.Module) -> SplitNetwork:
    """Return the split in which nothing is frozen."""
    return SplitNetwork(lambda images: (images,), network)


class _Tracer(fx.Tracer):
    def __init__(self, adapted: set[nn.Parameter]) -> None:
        super().__init__()
        self.adapted = adapted

    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return self.adapted.isdisjoint(module.parameters()) or super().is_leaf_module(module, name)


def _cut(network: nn.Module, adapted: set[nn.Parameter], example: Tensor) -> SplitNetwork:
    graph = _Tracer(adapted).trace(network)
    probe = example.repeat_interleave(3, 0)
    interpreter = fx.Interpreter(fx.GraphModule(network, graph), garbage_collect_values=False, graph=graph)
    interpreter.run(probe)

    later: set[fx.Node] = set()
    for node in graph.nodes:
        held: Any = interpreter.fetch_attr(node.target) if node.op in ("call_module", "get_attr") else None
        parameters = held.parameters() if isinstance(held, nn.Module) else [held]
        if node.op == "output" or not adapted.isdisjoint(parameters) or not later.isdisjoint(node.all_input_nodes):
            later.add(node)
    # Only what has a row for each image can be stored; sizes and constants are worked out again.
    earlier, crossing = set(graph.nodes) - later, []
    for node in reversed(graph.nodes):
        if node in earlier and not later.isdisjoint(node.users):
            value = interpreter.env[node]
            if isinstance(value, Tensor) and value.shape[:1] == probe.shape[:1] and node.op != "get_attr":
                crossing.append(node)
            else:
                later.add(node)

    frozen, tail = fx.Graph(), fx.Graph()
    copies: dict[fx.Node, fx.Node] = {}
    for node in filter(earlier.__contains__, graph.nodes):
        copies[node] = frozen.node_copy(node, copies.__getitem__)
    frozen.output(tuple(copies[node] for node in crossing))
    copies = {node: tail.placeholder(f"input_{place}") for place, node in enumerate(crossing)}
    for node in filter(later.__contains__, graph.nodes):
        copies[node] = tail.node_copy(node, copies.__getitem__)
    return SplitNetwork(fx.GraphModule(network, frozen), fx.GraphModule(network, tail))
