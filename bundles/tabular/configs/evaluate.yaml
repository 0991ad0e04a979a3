# Judges a trained run at its frozen threshold: on its own held-out rows, or on those of the table in labels.
run_dir: null
labels: null
target: null
id_column: null
label_column: null
patient_column: null
split_column: null
where: null
uncertain: null
empty: null
subgroups: null
output_dir: $@run_dir and f"{@run_dir}/evaluation"
batch_size: 8192
other_patients: false
inherit_table_options: true
lean: false  # only the predictions
trust_run: false
device: auto
bundle_root: .
dataset_dir: null  # MONAI asks for this key; the table is named by labels

imports:
  - $import monai_reshape.data as data
  - $import monai_reshape.workflows as workflows
  - $import monai_reshape.workflows.tabular_runs as tabular

options: $tabular.RowJudgingOptions.from_config()
local_device: $workflows.local_device(@device)
output: $workflows.OutputFolder(@options.output_dir)
trained: $tabular.tabular_run(@options)
cohort: $tabular.rows_to_judge(@options, @trained)

network_def: $@trained.network()
dataset: $data.CachedImages(@cohort.rows, @cohort.labels)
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
  - $workflows.evaluate_run(@options, @trained, @output, @cohort, @evaluator, None)
finalize:
  - $workflows.stop()
