# Fine-tunes a mammogram classifier for one operating point, by breast. Any key here can be set on the command line,
# a nested one as --loss_function#form probability. docs/options.md explains the options.

# Data. Without dataset_dir, this is a short demonstration on synthetic phantoms.
dataset_dir: null
task: null  # on VinDr-Mammo: density, birads, five_class_5 or five_class_4_5
labels: null
target: null
positive: present
classes: null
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
lesions: null  # boxes, circles or masks, to judge the network's maps; docs/localization.md
lesion_target: null
laterality_column: null
view_column: null
exam_column: null
cache_dir: ~/.cache/monai_reshape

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
tta: auto  # flip, to score mirror images too, if training shows them; or else none

# Network and input
backbone: "$'resnet50' if @dataset_dir else 'resnet18'"
weights: "$'imagenet' if @dataset_dir else 'random'"
image_size: $[384, 256] if @dataset_dir else [96, 64]
frozen: false
equalize: false
dynamic_window: false

# Training
epochs: $10 if @dataset_dir else 5
batch_size: 32
lr: 1.0e-3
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
select_after: 0.7  # the share of the epochs that cannot be chosen

# Run
output_dir: runs/mammo
resume: false
seed: 0
amp: true
compile: false
lean: false  # only the weights, the threshold and the predictions
device: auto
bundle_root: .

imports:
  - $import operator
  - $import monai_reshape.data as data
  - $import monai_reshape.networks as networks
  - $import monai_reshape.networks.averaging as averaging
  - $import monai_reshape.workflows as workflows

# The options above, converted and checked.
options: $workflows.MammoOptions.from_config()
local_device: $workflows.local_device(@device)
output: $workflows.OutputFolder(@options.output_dir, @options.resume, @options.lean)
listed: $workflows.training_cohort(@options)
cohort: $workflows.keep_copies_together(@listed, @cache)
config: $workflows.run_config(@options, @cohort)

# The run folder stores these two, and evaluation and inference rebuild them from there.
preprocessing:
  _target_: monai_reshape.transforms.LoadMammogram
  size: $@options.image_size
  equalize: $@options.equalize
  dynamic_window: $@options.dynamic_window
network_def:
  _target_: monai_reshape.networks.RadiographClassifier
  backbone: $@options.backbone
  image_size: $@options.image_size
  outputs: $@options.outputs
  frozen: $@options.frozen

network: $networks.load_pretrained(@network_def, @options.weights).to(@local_device)
cache:
  _target_: monai_reshape.data.ImageCache
  files: $@listed.files
  preprocessing: "@preprocessing"
  cache_dir: $@options.cache_dir
  key: $workflows.preprocessing_key(@options)
inputs: $workflows.feed(@options, @network, @cache, @cohort)
maps: $workflows.MapJudge(@options, @cohort, @cache.read_again, @network, @config)
augmentation:
  _target_: monai_reshape.transforms.RandAugmentBatch
  flip: 0  # every breast faces one way
  intensity: 0.1
  degrees: 10
  zoom: 0.1
  shift: 0.05
  equalize: 0.1
  erase: 0.1

loss_weights: $data.balancing_weights(@train#dataset.labels) if @options.class_weights else None
loss_function:
  _target_: monai_reshape.losses.AUCReshapingLoss
  specificities: $@options.boost_specificities
  boosts: $@options.boosts if @options.reshapes else 0
  false_alarm_weight: $@options.false_alarm_weight if @options.reshapes else 0
  warmup_steps: $int(@options.warmup * @options.epochs * len(@train#dataloader))
  label_smoothing: $@options.label_smoothing
  task: $@options.task_kind
  critical_classes: $@options.critical_classes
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
# For audit.yaml, and for marking unusual images at inference; docs/response-score.md
label_ranks:
  _target_: monai_reshape.handlers.ResponseScoreHandler
  network: "@network"
  path: $@output.path / "label_ranks.csv"
  names: $@cohort.images["image"]
  optional: true
moments: $workflows.TrainingMoments(@network, @cache, @cohort, @options.batch_size, @output.path)

train:
  dataset:
    _target_: monai_reshape.data.CachedImages
    cache: "@inputs"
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
  inferer: $workflows.TrainingInferer(@local_device, @options.amp, @options.compile)
  handlers:
    - _target_: monai_reshape.handlers.ReseedHandler
      seed: $@options.seed
      transforms: ["@augmentation"]
    - _target_: monai_reshape.handlers.FiniteLossHandler
    - _target_: monai.handlers.ValidationHandler
      validator: "@validate#evaluator"
      interval: 1
    - _target_: monai_reshape.workflows.TrainingMonitor
      log_dir: $@output.path / "tensorboard"
      evaluator: "@validate#evaluator"
      sensitivity: "@validate#metrics#sensitivity"
      maps: "@maps"
      pictures: $not @options.lean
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
        label_ranks: "@label_ranks"
  trainer:
    _target_: monai.engines.SupervisedTrainer
    device: "@local_device"
    max_epochs: $@options.epochs
    train_data_loader: "@train#dataloader"
    prepare_batch:
      _target_: monai_reshape.data.AugmentOnDevice
      augmentation: "@augmentation"
    network: $workflows.distributed(@network)
    inferer: "@train#inferer"
    loss_function: "@loss_function"
    optimizer: "@optimizer"
    optim_set_to_none: true
    train_handlers: $[@label_ranks] * (not (@options.lean or @options.compile)) + @train#handlers
    amp: $@train#inferer.needs_scaler
    non_blocking: true
    decollate: false

# Always in full precision: half precision would merge the highest scores.
validate:
  dataset:
    _target_: monai_reshape.data.CachedImages
    cache: "@inputs"
    labels: $@cohort.labels
    selected: $@cohort.within("validation")
    groups: $@cohort.breasts
  dataloader:
    _target_: monai_reshape.data.BatchLoader
    dataset: "@validate#dataset"
    batch_size: $@options.batch_size
  metrics:
    sensitivity:
      _target_: monai_reshape.metrics.SensitivityAtSpecificity
      specificity: $@options.specificity
      task: $@options.task_kind
      critical_classes: $@options.critical_classes
      group_key: group
    auc:
      _target_: monai_reshape.metrics.AUC
      task: $@options.task_kind
      critical_classes: $@options.critical_classes
      group_key: group
    partial_auc:
      _target_: monai_reshape.metrics.PartialAUC
      min_specificity: $min(0.8, @options.specificity)
      standardized: true
      task: $@options.task_kind
      critical_classes: $@options.critical_classes
      group_key: group
    pr_auc:
      _target_: monai_reshape.metrics.PRAUC
      task: $@options.task_kind
      critical_classes: $@options.critical_classes
      group_key: group
    loss:
      _target_: monai_reshape.metrics.LogLoss
      class_weights: $None if @options.classes else @loss_weights
      task: $@options.task_kind
      critical_classes: $@options.critical_classes
      group_key: group
  key_metric: "${@options.select_by: @validate#metrics[@options.select_by]}"
  handlers:
    - _target_: monai_reshape.handlers.FiniteLossHandler
    - _target_: monai_reshape.handlers.SharedBuffersHandler
      network: "@network"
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
    cache: $@inputs if @options.lean and @options.tta == "none" and not @maps.active else @cache
    labels: $@cohort.labels
    selected: $@cohort.within("validation", "calibration", "test")
  evaluator:
    _target_: monai.engines.SupervisedEvaluator
    device: "@local_device"
    val_data_loader: $data.BatchLoader(@held_out#dataset, @options.batch_size)
    network: $averaging.with_tta(@network, @options.tta)
    inferer: "@maps"
    val_handlers: $[@maps] if @options.lean else [@maps, @moments]
    decollate: false

initialize:
  - $workflows.explain_errors()
  - $@options.check()
  - $workflows.start(@local_device, @options.seed)
run:
  # Building these checks the folder, the table, the weights, the lesions and every image, before anything is written.
  - "@output"
  - "@listed"
  - "@network"
  - "@maps"
  - "@train#trainer"
  - $workflows.begin_run(@output, @config, @cohort, @cache)
  - $@output.finished or @train#trainer.run()
  - $workflows.finish_run(@output, @config, @cohort, @best_epoch, @held_out#evaluator, @cache.read_again, @maps)
finalize:
  - $workflows.stop()
