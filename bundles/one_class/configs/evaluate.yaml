# Judges a trained run at its frozen threshold: on its own held-out images, or on those of dataset_dir and labels.
run_dir: null
dataset_dir: null
labels: null
target: null
image_column: null
label_column: null
patient_column: null
split_column: null
where: null
uncertain: null
empty: null
conflict: null
missing: null
subgroups: null
output_dir: $@run_dir and f"{@run_dir}/evaluation"
cache_dir: ~/.cache/monai_reshape
batch_size: 32
other_patients: false
inherit_table_options: true
trust_run: false
device: auto
bundle_root: .

imports:
  - $import monai_reshape.data as data
  - $import monai_reshape.workflows as workflows

options: $workflows.JudgingOptions.from_config()
local_device: $workflows.local_device(@device)
output: $workflows.OutputFolder(@options.output_dir)
trained: $workflows.RunFolder(@options.run_dir, @options.trust_run)
cohort: $workflows.evaluation_cohort(@options, @trained)

preprocessing: $@trained.preprocessing()
network_def: $@trained.autoencoder()
cache:
  _target_: monai_reshape.data.ImageCache
  files: $@cohort.files
  preprocessing: "@preprocessing"
  cache_dir: $@options.cache_dir
  key: $@trained.preprocessing_key
dataset:
  _target_: monai_reshape.data.CachedImages
  cache: "@cache"
  labels: $@cohort.labels
  selected: $workflows.leave_out_seen(@options, @cohort, @cache, @trained)
inferer: $workflows.OneClassInferer(@trained, @preprocessing)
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
  - $workflows.evaluate_run(@options, @trained, @output, @cohort, @evaluator, @preprocessing)
finalize:
  - $workflows.stop()
