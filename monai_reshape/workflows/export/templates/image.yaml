# Scores every image below dataset_dir, and decides at the threshold in models/operating_point.json.
# Research software, not a medical device; docs/README.md is the model card.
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
saliency: null  # write maps, overlays and marks; by default only for a network that localises
false_alarm_rate: 0.01  # the share of ordinary images that are marked as unlike the training data
batch_size: {{ batch_size }}
device: auto
bundle_root: $export.bundle_folder()

imports:
  - $import monai_reshape.workflows as workflows
  - $import monai_reshape.workflows.export as export
  - $import monai_reshape.workflows.inference as inference

# The threshold holds only for these two as they stand.
{{ components }}
options: $export.MarkingOptions.from_config()
local_device: $workflows.local_device(@device)
output: $workflows.OutputFolder(@options.output_dir)
trained: $export.ExportedRun(@bundle_root, preprocessing=@preprocessing, network_def=@network_def)
network: $@trained.network().to(@local_device)
images: $workflows.images_to_score(@options)
dataset:
  _target_: monai_reshape.data.FileBatches
  files: $list(map(@options.dataset_dir.joinpath, @images["image"]))
  preprocessing: "@preprocessing"
  batch_size: $@options.batch_size
inferer: $workflows.MapWriter(@options, @trained, @images, @network)
unusual: $inference.FirstRunMarks(@trained, @network, @options.false_alarm_rate)
handlers: ["@inferer", "@unusual"]
evaluator:
  _target_: monai.engines.SupervisedEvaluator
  device: "@local_device"
  network: "@network"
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
