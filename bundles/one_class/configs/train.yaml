# Trains a convolutional autoencoder on normal images alone, and scores new ones by its response to them.
# Any key can be set on the command line, a nested one as --optimizer#eps 1e-6, and any component swapped by a file that
# is laid over this one. docs/options.md and docs/response-score.md explain the options.

recipe:
  image_size: 64
  width: 64
  epochs: 50
  batch_size: 32
  lr: 0.001
# Without data, this is a short demonstration on synthetic phantoms, with these in the recipe's place.
demonstration:
  image_size: 32
  width: 16
  epochs: 10

# Data
dataset_dir: null
labels: null
target: null  # what is abnormal; without it, every image below dataset_dir is normal
positive: present
image_column: null
missing: null
patient_column: null
where: null
label_column: null
split_column: null
uncertain: null
empty: null
subgroups: null
conflict: null
independent_cases: false  # without patient ids: state that each case is of another patient
cache_dir: ~/.cache/monai_reshape
cache_gigabytes: 100

# Split
validation_fraction: 0.1
calibration_fraction: 0.1
test_fraction: 0.2
split_seed: null  # seed or, with folds, 0

# Operating points
specificity: 0.95
confidence: 0.95
guarantee: patient  # or case
method: default  # or paper, or reconstruction

# Network and input
image_size: "@recipe#image_size"
width: "@recipe#width"
equalize: false
dynamic_window: false

# Training
epochs: "@recipe#epochs"
batch_size: "@recipe#batch_size"
lr: "@recipe#lr"

# Run
output_dir: runs/one_class
resume: false
seed: 0
manuscript: false  # also save the report's figures and tables as files
device: auto
bundle_root: .
save_execute_config: false  # --tracking would put a copy of this file among the results

imports:
  - $import monai_reshape.bundling as bundling
  - $import monai_reshape.training as training
  - $import monai_reshape.jobs.plan as plan
  - $import monai_reshape.jobs.training as job

# The plan sets these from the labels. The values here let MONAI's verify commands build the network without data.
ranks_no_labels: false
validation_chooses: false  # true if something outside this run, such as a search, looks at its validation patients

output:
  _target_: monai_reshape.bundling.OutputFolder
  path: $@options.output
  resume: "@resume"
  lean: $@options.lean
# Each fold has its own value of these three.
later_folds: 0
work_dir: "@output_dir"
log_dir: $@output_dir + "/tensorboard"
manifest:
  _target_: monai_reshape.cohorts.read_manifest
  options: "@options"
preprocessing:
  _target_: monai_reshape.transforms.LoadRadiograph
  size: "@image_size"
  equalize: "@equalize"
  dynamic_window: "@dynamic_window"
cache:
  _target_: monai_reshape.data.ImageCache
  files: $@manifest.files
  preprocessing: "@preprocessing"
  cache_dir: "@cache_dir"
  gigabytes: "@cache_gigabytes"
  key: $repr(@config.describe("preprocessing"))
cohort:
  _target_: monai_reshape.cohorts.split_cohort
  manifest: "@manifest"
  options: "@options"
  inputs: "@cache"

network_def:
  _target_: monai_reshape.networks.OneClassAutoencoder
  image_size: "@image_size"
  width: "@width"
network:
  _target_: monai_reshape.training.prepare_network
  network: "@network_def"
  cohort: "@cohort"
  device: "@device"
training_inputs: $@cohort.inputs

loss_function:
  _target_: torch.nn.MSELoss
optimizer:
  _target_: torch.optim.Adam
  params: $@network.parameters()
  lr: "@lr"
best_epoch:
  _target_: monai_reshape.handlers.BestEpochHandler
  network: "@network"

train:
  dataset:
    _target_: monai_reshape.data.CachedImages
    cache: "@training_inputs"
    labels: $@cohort.labels
    selected: $@cohort.within("train")
  dataloader:
    _target_: monai_reshape.data.BatchLoader
    dataset: "@train#dataset"
    batch_size: "@batch_size"
    sampler:
      _target_: monai_reshape.data.EpochSampler
      labels: $@cohort.strata("train")
      batch_size: "@batch_size"
      seed: "@seed"
  inferer:
    _target_: monai.inferers.SimpleInferer
  handlers:
    - _target_: monai_reshape.handlers.ReseedHandler
      seed: "@seed"
    - _target_: monai_reshape.handlers.FiniteLossHandler
    - _target_: monai.handlers.ValidationHandler
      validator: "@validate#evaluator"
      interval: 1
    - _target_: monai_reshape.training.TrainingMonitor
      log_dir: "@log_dir"
      history: $@work_dir + "/history.csv"
      later_folds: "@later_folds"
      evaluator: "@validate#evaluator"
    - _target_: monai_reshape.handlers.ResumeHandler
      path: $@work_dir + "/checkpoint.pt"
      parts:
        model: "@network"
        optimizer: "@optimizer"
        best: "@best_epoch"
  trainer:
    _target_: monai.engines.SupervisedTrainer
    device: "@device"
    max_epochs: "@epochs"
    train_data_loader: "@train#dataloader"
    prepare_batch: {_target_: monai_reshape.data.InputAsTarget}
    network: $training.distributed(@network)
    inferer: "@train#inferer"
    loss_function: "@loss_function"
    optimizer: "@optimizer"
    optim_set_to_none: true
    train_handlers: "@train#handlers"
    non_blocking: true
    decollate: false

# Always in full precision: half precision would merge the highest scores.
validate:
  dataset:
    _target_: monai_reshape.data.CachedImages
    cache: "@training_inputs"
    labels: $@cohort.labels
    selected: $@cohort.within("validation")
  dataloader:
    _target_: monai_reshape.data.BatchLoader
    dataset: "@validate#dataset"
    batch_size: $training.scoring_batch_size(@batch_size, @validate#dataset[0]["image"].shape, @device)
  metrics:
    loss:
      _target_: ignite.metrics.Loss
      loss_fn: "@loss_function"
      output_transform: $monai.handlers.from_engine(["pred", "label"])
  key_metric: $training.key_metric(@validate#metrics, @options.select_by)
  handlers:
    - _target_: monai_reshape.handlers.FiniteLossHandler
    - _target_: monai_reshape.handlers.SharedBuffersHandler
      network: "@network"
    - _target_: monai_reshape.handlers.ValidationThresholdHandler
      loss: "@loss_function"
    - "@best_epoch"
  evaluator:
    _target_: monai.engines.SupervisedEvaluator
    device: "@device"
    val_data_loader: "@validate#dataloader"
    prepare_batch: {_target_: monai_reshape.data.InputAsTarget}
    network: "@network"
    key_val_metric: "@validate#key_metric"
    additional_metrics: "@validate#metrics"
    metric_cmp_fn: $training.is_better(@options.select_by)
    val_handlers: "@validate#handlers"
    decollate: false

initialize:
  - $bundling.configure("one_class", "train")  # checks the options, and adds @options and @config
  - $plan.plan(@config)
run:
  - $job.run(@config)
finalize:
  - $bundling.finalize()
