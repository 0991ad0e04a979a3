"""The base of metrics that need every case at once."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

from ignite.engine import Engine
from ignite.exceptions import NotComputableError
from ignite.metrics import Metric

from monai_reshape import ranks


def prediction_and_label(output: Any) -> Any:
    """Return ``(y_pred, y)`` from a MONAI engine's output, decollated or not; other outputs pass unchanged."""
    if isinstance(output, Mapping) and "pred" in output:
        return output["pred"], output["label"]
    if isinstance(output, list) and all(isinstance(item, Mapping) and "pred" in item for item in output):
        return [item["pred"] for item in output], [item["label"] for item in output]
    return output


class GatheredMetric(Metric):
    """Keeps a record of each batch, and measures the records of all ranks on every rank.

    Shards may be unequal or empty. Attached as ``name``, a dictionary result puts its first value in
    ``engine.state.metrics[name]``, so that it can choose the best epoch, and the others in ``name_key``.

    Args:
        output_transform: maps the engine's output to ``(y_pred, y)``. The default accepts that pair and the output of
            MONAI's engines. Either item may be a batch or a list with one entry a sample.
    """

    def __init__(self, output_transform: Callable[[Any], Any] = prediction_and_label) -> None:
        super().__init__(output_transform=output_transform, skip_unrolling=True)

    @abstractmethod
    def record(self, y_pred: Any, y: Any) -> Any:
        """Reduce one batch to what `measure` needs: picklable, on the CPU, and free of `MetaTensor`s."""

    @abstractmethod
    def measure(self, records: list[Any]) -> float | dict[str, float]:
        """Return the result for the records of all batches of all ranks."""

    def reset(self) -> None:
        self._records: list[Any] = []

    def update(self, output: Any) -> None:
        self._records.append(self.record(*output))

    def compute(self) -> float | dict[str, float]:
        records = ranks.gather_items(self._records)
        if not records:
            raise NotComputableError(f"{type(self).__name__} needs at least one batch before it can be computed")
        return self.measure(records)

    def completed(self, engine: Engine, name: str) -> None:
        result = self.compute()
        if isinstance(result, dict):
            (_, result), *details = result.items()
            engine.state.metrics.update({f"{name}_{key}": value for key, value in details})
        engine.state.metrics[name] = result
