# Scores every image below dataset_dir with a trained run, and decides at the run's threshold.
run_dir: null
dataset_dir: null
output_dir: null
# A table that lists the images to score.
labels: null
image_column: null
patient_column: null
where: null
missing: null
batch_size: 32
trust_run: false
device: auto
bundle_root: .

imports:
  - $import monai_reshape.networks as networks
  - $import monai_reshape.workflows as workflows

options: $workflows.ScoringOptions.from_config()
local_device: $workflows.local_device(@device)
output: $workflows.OutputFolder(@options.output_dir)
trained: $@options.run_dir and workflows.RunFolder(@options.run_dir, @options.trust_run)
images: $workflows.images_to_score(@options)

# Only MONAI's verify commands get here without a run.
network_def: $@trained.autoencoder() if @trained else networks.OneClassAutoencoder(32)
dataset:
  _target_: monai_reshape.data.FileBatches
  files: $list(map(@options.dataset_dir.joinpath, @images["image"]))
  preprocessing: $@trained.preprocessing()
  batch_size: $@options.batch_size
inferer: $workflows.OneClassInferer(@trained, @trained.preprocessing())
evaluator:
  _target_: monai.engines.SupervisedEvaluator
  device: "@local_device"
  network: $@network_def.to(@local_device)
  val_data_loader: "@dataset"
  inferer: "@inferer"
  decollate: false

initialize:
  - $workflows.explain_errors()
  - $@options.check()
  - $workflows.start(@local_device)
run:
  - $workflows.score_folder(@options, @trained, @output, @images, @dataset, @evaluator)
finalize:
  - $workflows.stop()
