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
lesions: null  # boxes, circles or masks, to judge the network's maps; docs/localization.md
lesion_target: null
laterality_column: null
view_column: null
exam_column: null
output_dir: null  # by default the folder "evaluation" in run_dir
cache_dir: ~/.cache/monai_reshape
batch_size: 32
other_patients: false
inherit_table_options: true
lean: false  # only the threshold and the predictions
trust_run: false
device: auto
bundle_root: .

# Other ways to score, each with a threshold of its own; docs/adaptation.md. Several runs: --run_dir "[a,b,c]"
tta: null  # none or flip; by default as in training
adapt: none  # or entropy
operating_point: null  # an earlier output folder of the same runs and options, in place of setting the threshold anew
run_images: null  # where the images of training are now, if they have moved

imports:
  - $import monai_reshape.data as data
  - $import monai_reshape.workflows as workflows
  - $import monai_reshape.workflows.scorer as scorer

options: $workflows.EvaluateOptions.from_config()
local_device: $workflows.local_device(@device)
output: $workflows.OutputFolder(@options.output_dir)
trained: $scorer.Scorer(@options, @local_device)
cohort: $workflows.evaluation_cohort(@options, @trained)

preprocessing: $@trained.preprocessing()
network_def: $@trained.network()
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
inferer: $workflows.MapJudge(@options, @cohort, @preprocessing, @network_def, @trained.config, @trained)
handlers: ["@inferer"]
evaluator:
  _target_: monai.engines.SupervisedEvaluator
  device: "@local_device"
  network: $@network_def.to(@local_device)
  val_data_loader: $data.BatchLoader(@dataset, @options.batch_size)
  inferer: "@inferer"
  val_handlers: "@handlers"
  decollate: false

initialize:
  - $workflows.explain_errors()
  - $@options.check()
  - $workflows.start(@local_device)
run:
  - $workflows.evaluate_run(@options, @trained, @output, @cohort, @evaluator, @preprocessing, @inferer)
finalize:
  - $workflows.stop()
