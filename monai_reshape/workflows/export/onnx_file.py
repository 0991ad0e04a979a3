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
from monai_reshape.losses.tasks import binary_scores
from monai_reshape.workflows.question import Question

PACKAGES = ("onnx", "onnxruntime", "onnxscript")


def check_installed() -> None:
    """Raise unless the packages for ONNX are there."""
    if missing := [name for name in PACKAGES if find_spec(name) is None]:
        raise InputError(f"ONNX needs more packages: pip install {' '.join(missing)}; or add --onnx false")


class _WithScore(nn.Module):
    """Adds `Question.scores`' ``score`` to the graph, so that nobody has to guess how it follows from the logits."""

    def __init__(self, network: Any, question: Question) -> None:
        super().__init__()
        self.network, self.question = network, question
        self.outputs = ["score", "logits", *["maps"] * getattr(network, "localizes", False)]

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        logits, *maps = self.network.saliency(inputs) if "maps" in self.outputs else [self.network(inputs)]
        precise = logits.double()
        if self.question.classes:
            return precise.softmax(1)[:, self.question.critical_classes].sum(1), logits
        log_odds = precise[:, 0] if self.question.benign or logits.shape[1] == 1 else binary_scores(precise)
        return log_odds.sigmoid(), logits, *maps


def write_onnx(
    path: Path, network: nn.Module, question: Question, name: str, shape: tuple[int, ...], metadata: Mapping[str, str]
) -> None:
    """Write `network`, whose input is called `name` and has any number of items of this `shape`."""
    import onnx
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    scoring = _WithScore(network, question).eval()
    logging.getLogger("onnxscript").setLevel(logging.WARNING)  # a bundle logs at the level INFO
    logging.getLogger("onnx_ir").setLevel(logging.WARNING)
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


def onnx_scores(path: Path, inputs: Tensor) -> np.ndarray:
    """Return the scores that ONNX Runtime gives: the first input alone, and the others in one batch."""
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    return np.concatenate([session.run(["score"], {name: part.numpy()})[0] for part in (inputs[:1], inputs[1:])])
