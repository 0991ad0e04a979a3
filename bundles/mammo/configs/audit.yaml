# Lists a run's images that deserve a second look: likely wrong labels, images from another domain, and copies on both
# sides of a split. The pictures include training images, so they go to a folder of their own.
run_dir: null
output_dir: null
dataset_dir: null  # only if the images have moved
pictures: 24  # in each list
cache_dir: ~/.cache/monai_reshape
batch_size: 32
trust_run: false
device: auto
bundle_root: .

imports:
  - $import monai_reshape.workflows as workflows

options: $workflows.AuditOptions.from_config()
local_device: $workflows.local_device(@device)
output: $workflows.OutputFolder(@options.output_dir)
trained: $workflows.RunFolder(@options.run_dir, @options.trust_run)
cohort: $workflows.audit_cohort(@options, @trained)

network_def: $@trained.bare_network()
cache:
  _target_: monai_reshape.data.ImageCache
  files: $@cohort.files
  preprocessing: $@trained.preprocessing()
  cache_dir: $@options.cache_dir
  key: $@trained.preprocessing_key
dataset:
  _target_: monai_reshape.data.CachedImages
  cache: "@cache"
  labels: $@cohort.labels
by_label:
  _target_: monai_reshape.handlers.ResponseScoreHandler
  network: "@network_def"
  shuffled: true
  optional: true
by_image:
  _target_: monai_reshape.handlers.ResponseScoreHandler
  network: "@network_def"
  labels: false
  shuffled: true
  optional: true
inferer:
  _target_: monai.inferers.SimpleInferer
evaluator:
  _target_: monai.engines.SupervisedEvaluator
  device: "@local_device"
  network: $@network_def.to(@local_device)
  val_data_loader: $workflows.shuffled_loader(@dataset, @options.batch_size)
  inferer: "@inferer"
  val_handlers: ["@by_label", "@by_image"]
  decollate: false

initialize:
  - $workflows.explain_errors()
  - $@options.check()
  - $workflows.start(@local_device)
run:
  - $workflows.audit_run(@options, @trained, @output, @cohort, @cache, @evaluator, @by_label, @by_image)
finalize:
  - $workflows.stop()
