"""What an exported bundle's ``inference.yaml`` calls. Bundles out in the world name these, so they must stay."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

from monai_reshape.errors import InputError
from monai_reshape.workflows.config import config_folder
from monai_reshape.workflows.run_folder import RunFolder, check_version

# What the bundle decides. It is data, since MONAI would run a label that starts with "$" if a config held it.
QUESTION = "question.json"


def bundle_folder() -> str:
    """Return the folder of the bundle that is being run. MONAI's own ``bundle_root`` is the working directory."""
    try:
        return str(config_folder().parent)
    except RuntimeError:
        raise InputError("set bundle_root to the bundle's folder") from None


class ExportedRun(RunFolder):
    """Stands in for a `RunFolder`, with the files of a bundle's ``models`` folder.

    Args:
        bundle_root: the bundle.
        components: its ``network_def`` and, for images, ``preprocessing``.
    """

    def __init__(self, bundle_root: str | Path, **components: Any) -> None:
        super().__init__(Path(bundle_root) / "models")
        self.components = components

    @cached_property
    def config(self) -> dict[str, Any]:
        """The question, and the size or the columns of the input."""
        return check_version(self._parse(QUESTION, json.loads), self.path / QUESTION)

    def _file(self, name: str) -> Path:
        if not (self.path / name).is_file():
            raise InputError(f"{self.path} has no {name}; copy the whole exported bundle, or export it again")
        return self.path / name

    def _build(self, name: str) -> Any:
        return self.components[name]
