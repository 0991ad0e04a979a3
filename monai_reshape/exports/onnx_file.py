"""A network as one ONNX file with a free batch size."""

import logging
import warnings
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from monai_reshape.errors import InputError
from monai_reshape.networks.averaging import Ensemble, FlipAveraged
from monai_reshape.tasks import Task

PACKAGES = ("onnx", "onnxruntime", "onnxscript")
BETWEEN_CONVOLUTIONS = ("Relu", "MaxPool", "Add")


def check_installed() -> None:
    """Raise unless the packages for ONNX are there."""
    if missing := [name for name in PACKAGES if find_spec(name) is None]:
        raise InputError(f"ONNX needs more packages: pip install {' '.join(missing)}; or add --onnx false")


class _BothViews(FlipAveraged):
    """One call for an image and its mirror image: the exporter folds no batch norm into a layer that runs twice."""

    def forward(self, images: Tensor) -> Tensor:
        return self.members[0](torch.cat([images, images.flip(-1)])).unflatten(0, (2, -1)).mean(0)


def _in_one_call(network: nn.Module) -> nn.Module:
    if isinstance(network, FlipAveraged):
        return _BothViews(network.members[0])
    return Ensemble(list(map(_in_one_call, network.members))) if isinstance(network, Ensemble) else network


class _WithScore(nn.Module):
    """Adds the task's ``score`` to the graph, so that nobody has to guess how it follows from the logits."""

    def __init__(self, network: Any, task: Task) -> None:
        super().__init__()
        self.network, self.task = network, task
        self.outputs = ["score", "logits", *["maps"] * getattr(network, "localizes", False)]

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        logits, *maps = self.network.saliency(inputs) if "maps" in self.outputs else [self.network(inputs)]
        scores = self.task.scores(logits.double())
        return scores if self.task.lists_findings else scores[:, 0], logits, *maps


def write_onnx(
    path: Path, network: nn.Module, task: Task, name: str, shape: tuple[int, ...], metadata: Mapping[str, str]
) -> None:
    """Write `network`, whose input is called `name` and has any number of items of this `shape`."""
    import onnx
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    scoring = _WithScore(_in_one_call(network), task).eval()
    try:
        with torch.no_grad(), warnings.catch_warnings(action="ignore", category=FutureWarning):
            program = torch.onnx.export(
                scoring,
                (torch.zeros(2, *shape),),
                input_names=[name],
                output_names=scoring.outputs,
                dynamic_shapes=({0: "batch"},),
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise InputError(f"PyTorch cannot write this network as ONNX ({cause}); add --onnx false") from error
    assert program
    ClearMetadataAndDocStringPass()(program.model)  # each node has a stack trace, with local paths
    model = program.model_proto
    if not model.graph.input[0].type.tensor_type.shape.dim[0].dim_param:
        raise InputError("this network's code fixes its batch size, as len(batch) does; mend it, or add --onnx false")
    onnx.helper.set_model_props(model, dict(metadata))
    onnx.save(model, path)


def write_first_pass(path: Path, source: Path, images: Tensor) -> None:
    """Write the network of `source` with its convolutional part in int8, at the ranges that `images` reach there.

    A network that is mostly something else, such as a transformer, would gain nothing and gets no file.
    """
    import onnx
    from onnxruntime import quantization

    graph, trunk = onnx.load(source).graph, []
    tensors: set[str] = set()
    for node in graph.node:  # it ends at the pooling: a logit in int8 could never pass the highest one of `images`
        if node.op_type == "Conv" or (node.op_type in BETWEEN_CONVOLUTIONS and tensors.issuperset(node.input)):
            trunk.append(node.name)
            tensors.update(node.output)

    if not trunk:
        return

    class Images(quantization.CalibrationDataReader):
        remaining = iter(images.split(1))

        def get_next(self) -> dict[str, np.ndarray] | None:
            return None if (image := next(self.remaining, None)) is None else {graph.input[0].name: image.numpy()}

    types = {"activation_type": quantization.QuantType.QUInt8, "weight_type": quantization.QuantType.QInt8}
    disabled = logging.root.manager.disable
    try:
        logging.disable(logging.WARNING)  # it advises steps that the exporter has taken already
        quantization.quantize_static(source, path, Images(), per_channel=True, nodes_to_quantize=trunk, **types)
    finally:
        logging.disable(disabled)
    if path.stat().st_size > source.stat().st_size / 2:
        path.unlink()


def onnx_scores(path: Path, inputs: Tensor) -> np.ndarray:
    """Return the scores that ONNX Runtime gives: the first input alone, and the others in one batch."""
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    scores = [session.run(["score"], {name: part.numpy()})[0] for part in (inputs[:1], inputs[1:])]
    return np.concatenate(scores).reshape(len(inputs), -1)
