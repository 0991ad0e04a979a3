"""The options of the configs. Their defaults stand in the YAML; their checks stand here."""

from monai_reshape.workflows.options.fields import option, read_options

__all__ = ["option", "read_options"]
