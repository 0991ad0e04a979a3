# Scores every image below dataset_dir with a trained run or an export, and decides at its thresholds.
run_dir: null
trust_run: false
cache_dir: ~/.cache/monai_reshape
cache_gigabytes: 100
dataset_dir: null
labels: null
# These say how to read labels, a table that lists the cases and needs no target.
image_column: null
missing: null
patient_column: null
where: null
laterality_column: null
view_column: null
exam_column: null
ignore_scope: false  # also take images of a modality, body part or view that the run was not trained on
dicom_output: false  # also write a structured report for each study, and each positive's map
first_pass: null  # false scores all images in float32; by default a CPU does so only near a threshold
saliency: null  # write maps, overlays and marks; by default only for a network that localises
false_alarm_rate: 0.01  # the share of ordinary images that are marked as unlike the training data

# Other ways to score, each with a threshold of its own; docs/adaptation.md. Several runs: --run_dir "[a,b,c]"
tta: null  # none or flip; by default as in training
adapt: none  # or entropy
operating_point: null  # an earlier output folder of the same runs and options, in place of setting the threshold anew
run_images: null  # where the images of training are now, if they have moved

output_dir: null
resume: false
batch_size: 32
device: auto
bundle_root: .
save_execute_config: false  # --tracking would put a copy of this file among the results

imports:
  - $import monai_reshape.bundling as bundling
  - $import monai_reshape.jobs.inference as job

# 1. Open the run. Its network takes the place of network_def, which serves MONAI's verify commands.
predictor:
  _target_: monai_reshape.runs.Predictor
  options: "@options"
  device: "@device"
output:
  _target_: monai_reshape.bundling.OutputFolder
  path: $@options.output
  resume: "@resume"
  trains: false
network_def:
  _target_: monai_reshape.networks.RadiographClassifier

# 2. List the cases, and read them as training did.
cohort:
  _target_: monai_reshape.cohorts.unlabelled_cohort
  options: $@options.with_features(@predictor.record.columns)
  task: $@predictor.task
journal:  # of what is scored, for resume
  _target_: monai_reshape.runs.Journal
  folder: $@output.path
  cohort: "@cohort"
  predictor: "@predictor"
  handlers: "@handlers"
preprocessing: $@predictor.preprocessing
dataset:
  _target_: monai_reshape.data.FileBatches
  files: $@cohort.files
  preprocessing: "@preprocessing"
  batch_size: "@batch_size"
  selected: $@journal.pending

# 3. Score them, and in the same pass write any maps and flag unusual images.
saliency_writer:
  _target_: monai_reshape.saliency.SaliencyWriter
  cohort: "@cohort"
  preprocessing: "@preprocessing"
  network: "@network_def"
  input_shape: $@predictor.record.input_shape
  output_dir: $@output.path
  wanted: "@saliency"
outlier_flags:
  _target_: monai_reshape.runs.OutlierFlags
  folder: $@predictor.run.path
  network: "@network_def"
  false_alarm_rate: "@false_alarm_rate"
  own_pass: $@predictor.adapts
inferer:
  _target_: monai_reshape.runs.FirstPassInferer
  exact: "@saliency_writer"
  predictor: "@predictor"
  images: $len(@cohort.images)
handlers: ["@saliency_writer", "@outlier_flags"]
evaluator:
  _target_: monai.engines.SupervisedEvaluator
  device: "@device"
  network: "@network_def"
  val_data_loader: "@dataset"
  inferer: "@inferer"
  val_handlers: "@handlers"
  decollate: false

# 4. Decide at the thresholds, and write predictions.csv and studies.csv.
initialize:
  - $bundling.configure("cxr", "inference")  # checks the options, and adds @options and @config
  - $job.plan(@config)
run:
  - $job.run(@config)
finalize:
  - $bundling.finalize()
