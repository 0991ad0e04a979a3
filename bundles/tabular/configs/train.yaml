# Trains a classifier of the rows of a table of numbers for one operating point. Any key here can be set on the
# command line, a nested one as --loss_function#form probability. docs/tabular.md explains the options.

# Data. Without labels, this is a demonstration on a synthetic table.
labels: null  # the table: CSV, TSV, xlsx or npz
target: null
positive: present
features: null  # by default the numeric columns that have no other role and do not leak
exclude: null
id_column: null
label_column: null
patient_column: null
split_column: null
where: null
uncertain: null
empty: null
subgroups: null

# Split
validation_fraction: 0.1
calibration_fraction: 0.1
test_fraction: 0.2
split_seed: $0 if @folds else @seed  # all folds must come from one draw
folds: null  # with 5, the test split is the fold numbered below, from 0 to 4
fold: 0

# Operating point
specificity: 0.95
confidence: 0.95
reported_specificities: [0.95, 0.98, 0.99]

# Network
hidden: [64, 64]
dropout: 0.1

# Training
epochs: 20
batch_size: 256
lr: 3.0e-3
weight_decay: 1.0e-2
loss: auc_reshaping
boosts: 0.2
boost_specificities: [0.90, 0.92, 0.95, 0.98]
false_alarm_weight: 0.5
warmup: 0.5  # the share of the steps before reshaping starts
label_smoothing: 0.1
class_weights: true
weighted_sampling: false
select_by: partial_auc
select_after: 0  # the share of the epochs that cannot be chosen

# Run
output_dir: runs/tabular
resume: false
seed: 0
lean: false  # only the weights, the threshold and the predictions
device: auto
bundle_root: .
dataset_dir: null  # MONAI asks for this key; the table is named by labels

imports:
  - $import operator
  - $import monai_reshape.data as data
  - $import monai_reshape.workflows as workflows
  - $import monai_reshape.workflows.tabular as tabular

# The options above, converted and checked.
options: $tabular.TabularOptions.from_config()
local_device: $workflows.local_device(@device)
output: $workflows.OutputFolder(@options.output_dir, @options.resume, @options.lean)
cohort: $tabular.training_rows(@options)
config: $tabular.tabular_config(@options, @cohort)

# The run folder stores this, and evaluation and inference rebuild it from there.
network_def:
  _target_: monai_reshape.networks.RowClassifier
  inputs: $len(@cohort.columns)
  hidden: $@options.hidden
  dropout: $@options.dropout
network: $@network_def.standardize_by(@cohort.values("train")).to(@local_device)

loss_weights: $data.balancing_weights(@train#dataset.labels) if @options.class_weights else None
loss_function:
  _target_: monai_reshape.losses.AUCReshapingLoss
  specificities: $@options.boost_specificities
  boosts: $@options.boosts if @options.reshapes else 0
  false_alarm_weight: $@options.false_alarm_weight if @options.reshapes else 0
  warmup_steps: $int(@options.warmup * @options.epochs * len(@train#dataloader))
  label_smoothing: $@options.label_smoothing
  class_weights: "@loss_weights"
optimizer:
  _target_: torch.optim.AdamW
  params: $@network.parameters()
  lr: $@options.lr
  weight_decay: $@options.weight_decay
  fused: true
lr_scheduler:
  _target_: torch.optim.lr_scheduler.OneCycleLR
  optimizer: "@optimizer"
  max_lr: $@options.lr
  total_steps: $@options.epochs * len(@train#dataloader)
best_epoch:
  _target_: monai_reshape.handlers.BestEpochHandler
  network: "@network"
  after: $@options.select_after * @options.epochs
scoring_batch_size: 8192

train:
  dataset:
    _target_: monai_reshape.data.CachedImages
    cache: $@cohort.rows
    labels: $@cohort.labels
    selected: $@cohort.within("train")
  dataloader:
    _target_: monai_reshape.data.BatchLoader
    dataset: "@train#dataset"
    batch_size: $@options.batch_size
    sampler:
      _target_: monai_reshape.data.EpochSampler
      labels: $@train#dataset.labels
      balanced: $@options.weighted_sampling
      batch_size: $@options.batch_size
      seed: $@options.seed
  inferer:
    _target_: monai.inferers.SimpleInferer
  handlers:
    - _target_: monai_reshape.handlers.ReseedHandler
      seed: $@options.seed
    - _target_: monai_reshape.handlers.FiniteLossHandler
    - _target_: monai.handlers.ValidationHandler
      validator: "@validate#evaluator"
      interval: 1
    - _target_: monai_reshape.workflows.TrainingMonitor
      log_dir: $@output.path / "tensorboard"
      evaluator: "@validate#evaluator"
      pictures: false  # drawing the ROC curve would take longer than the epoch
    - _target_: monai.handlers.LrScheduleHandler
      lr_scheduler: "@lr_scheduler"
      epoch_level: false
      print_lr: false
    - _target_: monai_reshape.handlers.ResumeHandler
      path: $@output.path / "checkpoint.pt"
      parts:
        model: "@network"
        optimizer: "@optimizer"
        lr_scheduler: "@lr_scheduler"
        loss: "@loss_function"
        best: "@best_epoch"
  trainer:
    _target_: monai.engines.SupervisedTrainer
    device: "@local_device"
    max_epochs: $@options.epochs
    train_data_loader: "@train#dataloader"
    network: $workflows.distributed(@network)
    inferer: "@train#inferer"
    loss_function: "@loss_function"
    optimizer: "@optimizer"
    optim_set_to_none: true
    train_handlers: "@train#handlers"
    decollate: false

validate:
  dataset:
    _target_: monai_reshape.data.CachedImages
    cache: $@cohort.rows
    labels: $@cohort.labels
    selected: $@cohort.within("validation")
  dataloader:
    _target_: monai_reshape.data.BatchLoader
    dataset: "@validate#dataset"
    batch_size: "@scoring_batch_size"
  metrics:
    sensitivity:
      _target_: monai_reshape.metrics.SensitivityAtSpecificity
      specificity: $@options.specificity
    auc:
      _target_: monai_reshape.metrics.AUC
    partial_auc:
      _target_: monai_reshape.metrics.PartialAUC
      min_specificity: $min(0.8, @options.specificity)
      standardized: true
    pr_auc:
      _target_: monai_reshape.metrics.PRAUC
    loss:
      _target_: monai_reshape.metrics.LogLoss
      class_weights: "@loss_weights"
  key_metric: "${@options.select_by: @validate#metrics[@options.select_by]}"
  handlers:
    - _target_: monai_reshape.handlers.FiniteLossHandler
    - _target_: monai_reshape.handlers.ValidationThresholdHandler
      loss: "@loss_function"
    - "@best_epoch"
  evaluator:
    _target_: monai.engines.SupervisedEvaluator
    device: "@local_device"
    val_data_loader: "@validate#dataloader"
    network: "@network"
    key_val_metric: "@validate#key_metric"
    additional_metrics: "@validate#metrics"
    metric_cmp_fn: $operator.le if @options.select_by == "loss" else operator.ge
    val_handlers: "@validate#handlers"
    decollate: false

held_out:
  dataset:
    _target_: monai_reshape.data.CachedImages
    cache: $@cohort.rows
    labels: $@cohort.labels
    selected: $@cohort.within("validation", "calibration", "test")
  evaluator:
    _target_: monai.engines.SupervisedEvaluator
    device: "@local_device"
    val_data_loader: $data.BatchLoader(@held_out#dataset, @scoring_batch_size)
    network: "@network"
    decollate: false

initialize:
  - $workflows.explain_errors()
  - $@options.check()
  - $workflows.start(@local_device, @options.seed)
run:
  # Building these checks the folder and the table, before anything is written.
  - "@output"
  - "@cohort"
  - "@train#trainer"
  - $workflows.begin_run(@output, @config, @cohort, @cohort.rows)
  - $@output.finished or @train#trainer.run()
  - $workflows.finish_run(@output, @config, @cohort, @best_epoch, @held_out#evaluator, None)
finalize:
  - $workflows.stop()
