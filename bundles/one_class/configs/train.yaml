# Trains an autoencoder on normal images alone, and scores the held-out images by its response to them.
# docs/response-score.md explains the options.

# Data. target says what is abnormal; without it, every image below dataset_dir is normal.
# Without dataset_dir, this is a short demonstration on synthetic phantoms.
dataset_dir: null
labels: null
target: null
positive: present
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
cache_dir: ~/.cache/monai_reshape

# Shares of the patients who have normal images only. The others are all tested.
validation_fraction: 0.1
calibration_fraction: 0.1
test_fraction: 0.2
split_seed: "@seed"

# Score and operating point
method: default  # or paper, or reconstruction
specificity: 0.95
confidence: 0.95

# Network and input
image_size: $64 if @dataset_dir else 32
width: $64 if @dataset_dir else 16
equalize: false
dynamic_window: false

# Training
epochs: $50 if @dataset_dir else 10
batch_size: 32
lr: 1.0e-3

# Run
output_dir: runs/one_class
resume: false
seed: 0
device: auto
bundle_root: .

imports:
  - $import operator
  - $import monai_reshape.data as data
  - $import monai_reshape.metrics.gathered as gathered
  - $import monai_reshape.workflows as workflows

options: $workflows.OneClassOptions.from_config()
local_device: $workflows.local_device(@device)
output: $workflows.OutputFolder(@options.output_dir, @options.resume)
listed: $workflows.one_class_cohort(@options)
cohort: $workflows.keep_copies_together(@listed, @cache)
config: $workflows.run_config(@options, @cohort)

# The run folder stores these two, and evaluation and inference rebuild them from there.
preprocessing:
  _target_: monai_reshape.transforms.LoadRadiograph
  size: $@options.image_size
  equalize: $@options.equalize
  dynamic_window: $@options.dynamic_window
network_def:
  _target_: monai_reshape.networks.OneClassAutoencoder
  image_size: $@options.image_size
  width: $@options.width

network: $@network_def.to(@local_device)
cache:
  _target_: monai_reshape.data.ImageCache
  files: $@listed.files
  preprocessing: "@preprocessing"
  cache_dir: $@options.cache_dir
  key: $workflows.preprocessing_key(@options)
loss_function:
  _target_: torch.nn.MSELoss
optimizer:
  _target_: torch.optim.Adam
  params: $@network.parameters()
  lr: $@options.lr
best_epoch:
  _target_: monai_reshape.handlers.BestEpochHandler
  network: "@network"
moments: $workflows.TrainingMoments(@network, @cache, @cohort, @options.batch_size, @output.path)

train:
  dataset:
    _target_: monai_reshape.data.CachedImages
    cache: "@cache"
    labels: $@cohort.labels
    selected: $@cohort.within("train")
  dataloader:
    _target_: monai_reshape.data.BatchLoader
    dataset: "@train#dataset"
    batch_size: $@options.batch_size
    sampler:
      _target_: monai_reshape.data.EpochSampler
      labels: $@train#dataset.labels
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
    - _target_: monai_reshape.handlers.ResumeHandler
      path: $@output.path / "checkpoint.pt"
      parts:
        model: "@network"
        optimizer: "@optimizer"
        best: "@best_epoch"
  trainer:
    _target_: monai.engines.SupervisedTrainer
    device: "@local_device"
    max_epochs: $@options.epochs
    train_data_loader: "@train#dataloader"
    prepare_batch: $data.InputAsTarget()
    network: $workflows.distributed(@network)
    inferer: "@train#inferer"
    loss_function: "@loss_function"
    optimizer: "@optimizer"
    optim_set_to_none: true
    train_handlers: "@train#handlers"
    decollate: false

# The epoch that reconstructs the normal validation images best is kept.
validate:
  dataset:
    _target_: monai_reshape.data.CachedImages
    cache: "@cache"
    labels: $@cohort.labels
    selected: $@cohort.within("validation")
  handlers:
    - _target_: monai_reshape.handlers.SharedBuffersHandler
      network: "@network"
    - "@best_epoch"
  evaluator:
    _target_: monai.engines.SupervisedEvaluator
    device: "@local_device"
    val_data_loader: $data.BatchLoader(@validate#dataset, @options.batch_size)
    prepare_batch: $data.InputAsTarget()
    network: "@network"
    key_val_metric:
      loss:
        _target_: ignite.metrics.Loss
        loss_fn: "@loss_function"
        output_transform: $gathered.prediction_and_label
    metric_cmp_fn: $operator.le
    val_handlers: "@validate#handlers"
    decollate: false

held_out:
  dataset:
    _target_: monai_reshape.data.CachedImages
    cache: "@cache"
    labels: $@cohort.labels
    selected: $@cohort.within("validation", "calibration", "test")
  evaluator:
    _target_: monai.engines.SupervisedEvaluator
    device: "@local_device"
    val_data_loader: $data.BatchLoader(@held_out#dataset, @options.batch_size)
    network: "@network"
    inferer: $workflows.OneClassInferer(workflows.RunFolder(@output.path), @preprocessing, @moments)
    val_handlers: $[@moments] if @options.method == "default" else []
    decollate: false

initialize:
  - $workflows.explain_errors()
  - $@options.check()
  - $workflows.start(@local_device, @options.seed)
run:
  # Building these checks the folder, the table and every image, before anything is written.
  - "@output"
  - "@listed"
  - "@train#trainer"
  - $workflows.begin_run(@output, @config, @cohort, @cache)
  - $@output.finished or @train#trainer.run()
  - $workflows.finish_run(@output, @config, @cohort, @best_epoch, @held_out#evaluator, @cache.read_again)
finalize:
  - $workflows.stop()
