# Scores every row of a table, and decides at the threshold in models/operating_point.json. Columns are matched by name.
# Research software, not a medical device; docs/README.md is the model card.
labels: null  # the table; it needs no target
output_dir: null
id_column: null
patient_column: null
where: null
batch_size: 8192
device: auto
bundle_root: $export.bundle_folder()
dataset_dir: null  # MONAI asks for this key; the table is named by labels

imports:
  - $import monai_reshape.data as data
  - $import monai_reshape.workflows as workflows
  - $import monai_reshape.workflows.export as export
  - $import monai_reshape.workflows.tabular_runs as tabular

# It takes raw numbers; their standardisation is among the weights.
{{ components }}
options: $export.ExportedRowOptions.from_config()
local_device: $workflows.local_device(@device)
output: $workflows.OutputFolder(@options.output_dir)
trained: $export.ExportedRun(@bundle_root, network_def=@network_def)
network: $@trained.network().to(@local_device)
cohort: $tabular.rows_to_score(@options, @trained)
dataset: $data.CachedImages(@cohort.rows, [0] * len(@cohort.rows))
inferer:
  _target_: monai.inferers.SimpleInferer
evaluator:
  _target_: monai.engines.SupervisedEvaluator
  device: "@local_device"
  network: "@network"
  val_data_loader: $data.BatchLoader(@dataset, @options.batch_size)
  inferer: "@inferer"
  decollate: false

initialize:
  - $workflows.explain_errors()
  - $@options.check()
  - $workflows.start(@local_device)
run:
  - $tabular.score_rows(@trained, @output, @cohort, @evaluator)
finalize:
  - $workflows.stop()
