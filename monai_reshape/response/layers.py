"""Finding a network's layers in the order in which they run."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import Tensor, nn

WEIGHT_LAYERS = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)


@contextmanager
def watching(modules: Iterable[nn.Module], see: Callable[[nn.Module, tuple[Any, ...], Any], None]) -> Iterator[None]:
    """Call ``see(module, inputs, output)`` after each of `modules` runs."""
    with ExitStack() as hooks:
        for module in modules:
            hooks.enter_context(module.register_forward_hook(see))
        yield


def weight_layers(network: nn.Module, images: Tensor) -> dict[str, tuple[int, ...]]:
    """Run `network`; return {name: the input's shape} of its convolutional and dense layers, by their last use."""
    names: dict[nn.Module, str] = {
        module: name for name, module in network.named_modules() if isinstance(module, WEIGHT_LAYERS)
    }
    shapes: dict[str, tuple[int, ...]] = {}

    def see(module: nn.Module, inputs: tuple[Any, ...], _: Any) -> None:
        shapes.pop(names[module], None)
        shapes[names[module]] = tuple(inputs[0].shape) if inputs else ()

    with watching(names, see):
        network(images.clone())
    return shapes
