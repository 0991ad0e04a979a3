# Scores every image below dataset_dir with a trained run, and decides at the run's threshold.
run_dir: null
dataset_dir: null
output_dir: null
# A table that lists the images to score, or that gives the patient and laterality of mammograms without a header.
labels: null
image_column: null
patient_column: null
where: null
missing: null
laterality_column: null
view_column: null
exam_column: null
saliency: null  # write maps, overlays and marks; by default only for a run of mammo_localization
false_alarm_rate: 0.01  # the share of ordinary images that are marked as unlike the training data
batch_size: 32
trust_run: false
device: auto
bundle_root: .

# Other ways to score, each with a threshold of its own; docs/adaptation.md. Several runs: --run_dir "[a,b,c]"
tta: null  # none or flip; by default as in training
adapt: none  # or entropy
operating_point: null  # an earlier output folder of the same runs and options, in place of setting the threshold anew
run_images: null  # where the images of training are now, if they have moved
cache_dir: ~/.cache/monai_reshape  # for those images only

imports:
  - $import monai_reshape.networks as networks
  - $import monai_reshape.workflows as workflows
  - $import monai_reshape.workflows.inference as inference
  - $import monai_reshape.workflows.scorer as scorer

options: $workflows.InferenceOptions.from_config()
local_device: $workflows.local_device(@device)
output: $workflows.OutputFolder(@options.output_dir)
trained: $@options.run_dir and scorer.Scorer(@options, @local_device)
images: $workflows.images_to_score(@options)

# Only MONAI's verify commands get here without a run.
network_def: $@trained.network() if @trained else networks.RadiographClassifier()
dataset:
  _target_: monai_reshape.data.FileBatches
  files: $list(map(@options.dataset_dir.joinpath, @images["image"]))
  preprocessing: $@trained.preprocessing()
  batch_size: $@options.batch_size
inferer: $workflows.MapWriter(@options, @trained, @images, @network_def)
unusual: $inference.FirstRunMarks(@trained, @network_def.to(@local_device), @options.false_alarm_rate)
handlers: ["@inferer", "@unusual"]
evaluator:
  _target_: monai.engines.SupervisedEvaluator
  device: "@local_device"
  network: $@network_def.to(@local_device)
  val_data_loader: "@dataset"
  inferer: "@inferer"
  val_handlers: "@handlers"
  decollate: false

initialize:
  - $workflows.explain_errors()
  - $@options.check()
  - $workflows.start(@local_device)
run:
  - $workflows.score_folder(@options, @trained, @output, @images, @dataset, @evaluator, @inferer, @unusual)
finalize:
  - $workflows.stop()
