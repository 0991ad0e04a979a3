# Fine-tunes a pretrained backbone with the AUCReshaping loss, and sets a threshold on held-out patients.
# Any key can be set on the command line, a nested one as --optimizer#eps 1e-6, and any component swapped by a file that
# is laid over this one. docs/options.md and docs/mammography.md explain the options.

recipe:
  backbone: resnet50
  weights: imagenet
  image_size: [384, 256]
  epochs: 10
  batch_size: 32
  lr: 0.001
  select_by: partial_auc
  select_after: 0.7
  cross_fit: auto
# With train_on_lesions and fewer images than `below`, a frozen backbone learns more from the outlines.
few_outlined: {below: 1000, backbone: resnet18, frozen: true, grid: 1}
# Without data, this is a short demonstration on synthetic phantoms, with these in the recipe's place.
demonstration:
  backbone: resnet18
  weights: random
  image_size: [96, 64]
  epochs: 5
  cross_fit: none

# Data
dataset_dir: null
labels: null
target: null
findings: null  # several, or all: an output and a threshold for each
positive: present
classes: null
lesions: null  # boxes, circles or masks, to judge the network's maps; docs/localization.md
lesion_target: null
train_on_lesions: false  # the outlines of the training patients also teach the maps
task: null  # on VinDr-Mammo: density, birads, five_class_5 or five_class_4_5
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
laterality_column: null
view_column: null
exam_column: null
independent_cases: false  # without patient ids: state that each case is of another patient
cache_dir: ~/.cache/monai_reshape
cache_gigabytes: 100

# Split
validation_fraction: 0.1
calibration_fraction: 0.1
test_fraction: 0.2
split_seed: null  # seed or, with folds, 0
cross_fit: "@recipe#cross_fit"
folds: null  # with 5, the test split is the fold numbered below, from 0 to 4
fold: 0

# Operating points
specificity: 0.95
confidence: 0.95
guarantee: patient  # or case
sensitivity: null  # of a second, lower threshold, below which a case is ruled out
prevalence: null  # for the probabilities; by default that of the data
tta: auto  # flip, to score mirror images too, if training shows them; or else none

# Network and input
backbone: "@recipe#backbone"
weights: "@recipe#weights"
image_size: "@recipe#image_size"
normalization: null  # of a file in weights that does not state its own
frozen: false
grid: 0  # the head reads this many cells a side; with frozen, 3 unless you set an option of training
map_head: false  # a head that learns maps, in place of activation maps; true with train_on_lesions
equalize: false
dynamic_window: false

# Training
epochs: "@recipe#epochs"
batch_size: "@recipe#batch_size"
lr: "@recipe#lr"
select_by: "@recipe#select_by"
select_after: "@recipe#select_after"
weight_decay: 1.0e-2
loss: auc_reshaping
boosts: 0.2
boost_specificities: [0.90, 0.92, 0.95, 0.98]
false_alarm_weight: 0.5
warmup: 0.5  # the share of the steps before reshaping starts
label_smoothing: 0.1
class_weights: true
weighted_sampling: false

# Run
output_dir: runs/mammo
resume: false
seed: 0
manuscript: false  # also save the report's figures and tables as files
lean: false  # only the weights, the thresholds and the predictions
amp: true
compile: false
device: auto
bundle_root: .
save_execute_config: false  # --tracking would put a copy of this file among the results

imports:
  - $import monai_reshape.bundling as bundling
  - $import monai_reshape.training as training
  - $import monai_reshape.jobs.plan as plan
  - $import monai_reshape.jobs.training as job

# The plan sets these from the labels. The values here let MONAI's verify commands build the network without data.
outputs: 1
num_labels: 1
task_kind: binary
critical_classes: null
architecture: null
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
  _target_: monai_reshape.transforms.LoadMammogram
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
augmentation:
  _target_: monai_reshape.transforms.RandAugmentBatch
  flip: 0
  intensity: 0.1
  degrees: 10
  zoom: 0.1
  shift: 0.05
  equalize: 0.1
  erase: 0.1

network_def:
  _target_: monai_reshape.networks.RadiographClassifier
  backbone: "@backbone"
  image_size: "@image_size"
  outputs: "@outputs"
  frozen: "@frozen"
  grid: "@grid"
  architecture: "@architecture"
  map_head: "@map_head"
network:
  _target_: monai_reshape.training.prepare_network
  network: "@network_def"
  cohort: "@cohort"
  device: "@device"
  weights: "@weights"
  normalization: "@normalization"
training_inputs:
  _target_: monai_reshape.training.training_inputs
  network: "@network"
  cohort: "@cohort"
  augmentation: "@augmentation"
  batch_size: "@batch_size"
  lean: "@lean"
saliency:
  _target_: monai_reshape.saliency.SaliencyEvaluator
  cohort: "@cohort"
  network: "@network_def"
  options: "@options"
training_outlines:
  _target_: monai_reshape.training.TrainingOutlines
  _disabled_: $not @train_on_lesions
  outlines: $@saliency.outlines
  cohort: "@cohort"

steps: $@epochs * len(@train#dataloader)
loss_weights: $@cohort.class_weights(@class_weights)
loss_function:
  _target_: monai_reshape.losses.AUCReshapingLoss
  specificities: "@boost_specificities"
  boosts: "@boosts"
  false_alarm_weight: "@false_alarm_weight"
  warmup_steps: $int(@warmup * @steps)
  label_smoothing: "@label_smoothing"
  class_weights: "@loss_weights"
  pos_weight: $@cohort.positive_weights(@class_weights)
  task: "@task_kind"
  num_labels: "@num_labels"
  critical_classes: "@critical_classes"
optimizer:
  _target_: torch.optim.AdamW
  params: $@network.parameters()
  lr: "@lr"
  weight_decay: "@weight_decay"
lr_scheduler:
  _target_: torch.optim.lr_scheduler.OneCycleLR
  optimizer: "@optimizer"
  max_lr: "@lr"
  total_steps: "@steps"
  cycle_momentum: $training.has_momentum(@optimizer)
best_epoch:
  _target_: monai_reshape.handlers.BestEpochHandler
  network: "@network"
  after: $@select_after * @epochs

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
      balanced: "@weighted_sampling"
      batch_size: "@batch_size"
      seed: "@seed"
  inferer:
    _target_: monai_reshape.training.TrainingInferer
    device: "@device"
    amp: "@amp"
    compile: "@compile"
  handlers:
    - _target_: monai_reshape.handlers.ReseedHandler
      seed: "@seed"
      transforms: ["@augmentation"]
    - _target_: monai_reshape.handlers.FiniteLossHandler
    - _target_: monai_reshape.handlers.ResponseScoreHandler  # for audit.yaml
      _disabled_: "@ranks_no_labels"
      network: "@network"
      path: $@work_dir + "/label_ranks.csv"
      names: $@cohort.images["image"]
      optional: true
    - _target_: monai.handlers.ValidationHandler
      validator: "@validate#evaluator"
      interval: 1
    - _target_: monai_reshape.training.TrainingMonitor
      log_dir: "@log_dir"
      history: $@work_dir + "/history.csv"
      later_folds: "@later_folds"
      evaluator: "@validate#evaluator"
      sensitivity: "@validate#metrics#sensitivity"
      maps: "@saliency"
      pictures: $not @lean
    - _target_: monai.handlers.LrScheduleHandler
      lr_scheduler: "@lr_scheduler"
      epoch_level: false
      print_lr: false
    - _target_: monai_reshape.handlers.ResumeHandler
      path: $@work_dir + "/checkpoint.pt"
      parts:
        model: "@network"
        optimizer: "@optimizer"
        best: "@best_epoch"
        lr_scheduler: "@lr_scheduler"
        loss: "@loss_function"
        label_ranks: "@train#handlers#2"
        outlines: "@training_outlines"
  trainer:
    _target_: monai.engines.SupervisedTrainer
    device: "@device"
    max_epochs: "@epochs"
    train_data_loader: "@train#dataloader"
    prepare_batch:
      _target_: monai_reshape.data.AugmentOnDevice
      augmentation: "@augmentation"
      bounded: $@cache.bounded
      outlines: "@training_outlines"
    network: $training.distributed(@network)
    inferer: "@train#inferer"
    loss_function: $training.with_map_terms(training.with_matching_targets(@loss_function, @device), @network, @training_outlines)
    optimizer: $training.with_fused_steps(@optimizer)
    optim_set_to_none: true
    train_handlers: "@train#handlers"
    amp: $training.needs_scaler(@train#inferer)
    non_blocking: true
    decollate: false

# Always in full precision: half precision would merge the highest scores.
validate:
  dataset:
    _target_: monai_reshape.data.CachedImages
    cache: "@training_inputs"
    labels: $@cohort.labels
    selected: $@cohort.within("validation")
    groups: $@cohort.groups
  dataloader:
    _target_: monai_reshape.data.BatchLoader
    dataset: "@validate#dataset"
    batch_size: $training.scoring_batch_size(@batch_size, @validate#dataset[0]["image"].shape, @device)
  metrics:
    sensitivity:
      _target_: monai_reshape.metrics.SensitivityAtSpecificity
      specificity: "@specificity"
      task: "@task_kind"
      critical_classes: "@critical_classes"
      skip_undefined: true
      group_key: group
    auc:
      _target_: monai_reshape.metrics.AUC
      task: "@task_kind"
      critical_classes: "@critical_classes"
      skip_undefined: true
      group_key: group
    partial_auc:
      _target_: monai_reshape.metrics.PartialAUC
      min_specificity: $min(0.8, @specificity)
      standardized: true
      task: "@task_kind"
      critical_classes: "@critical_classes"
      skip_undefined: true
      group_key: group
    pr_auc:
      _target_: monai_reshape.metrics.PRAUC
      task: "@task_kind"
      critical_classes: "@critical_classes"
      skip_undefined: true
      group_key: group
    loss:
      _target_: monai_reshape.metrics.LogLoss
      class_weights: $training.binary_weights(@loss_weights, @task_kind)
      task: "@task_kind"
      critical_classes: "@critical_classes"
      skip_undefined: true
      group_key: group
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
    network: "@network"
    key_val_metric: "@validate#key_metric"
    additional_metrics: "@validate#metrics"
    metric_cmp_fn: $training.is_better(@options.select_by)
    val_handlers: "@validate#handlers"
    decollate: false

initialize:
  - $bundling.configure("mammo", "train")  # checks the options, and adds @options and @config
  - $plan.plan(@config)
run:
  - $job.run(@config)
finalize:
  - $bundling.finalize()
