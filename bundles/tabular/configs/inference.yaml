# Scores every row of a table with a trained run, and decides at the run's threshold. Columns are matched by name.
run_dir: null
labels: null  # the table; it needs no target
output_dir: null
id_column: null
patient_column: null
where: null
batch_size: 8192
trust_run: false
device: auto
bundle_root: .
dataset_dir: null  # MONAI asks for this key; the table is named by labels

imports:
  - $import monai_reshape.data as data
  - $import monai_reshape.networks as networks
  - $import monai_reshape.workflows as workflows
  - $import monai_reshape.workflows.tabular_runs as tabular

options: $tabular.RowScoringOptions.from_config()
local_device: $workflows.local_device(@device)
output: $workflows.OutputFolder(@options.output_dir)
trained: $@options.run_dir and tabular.tabular_run(@options)
cohort: $tabular.rows_to_score(@options, @trained)

# Only MONAI's verify commands get here without a run.
network_def: $@trained.network() if @trained else networks.RowClassifier(12)
dataset: $data.CachedImages(@cohort.rows, [0] * len(@cohort.rows))
inferer:
  _target_: monai.inferers.SimpleInferer
evaluator:
  _target_: monai.engines.SupervisedEvaluator
  device: "@local_device"
  network: $@network_def.to(@local_device)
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
