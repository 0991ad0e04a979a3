# Makes a trained run into a self-contained MONAI bundle with a model card, and into ONNX; docs/export.md.
run_dir: null
trust_run: false
cache_dir: ~/.cache/monai_reshape
cache_gigabytes: 100
onnx: true
first_pass: null  # whether the export takes one by default; as the run does
authors: null  # for the model card
data_source: null  # likewise: where the data came from, whom it shows, and how it was labelled

# Other ways to score, each with a threshold of its own; docs/adaptation.md. Several runs: --run_dir "[a,b,c]"
tta: null  # none or flip; by default as in training
operating_point: null  # an earlier output folder of the same runs and options, in place of setting the threshold anew
run_images: null  # where the images of training are now, if they have moved

output_dir: null
dataset_dir: null
batch_size: 32
device: auto
bundle_root: .
save_execute_config: false  # --tracking would put a copy of this file among the results

imports:
  - $import monai_reshape.bundling as bundling
  - $import monai_reshape.jobs.exporting as job

predictor:
  _target_: monai_reshape.runs.Predictor
  options: "@options"
  device: "@device"
output:
  _target_: monai_reshape.bundling.OutputFolder
  path: $@options.output

initialize:
  - $bundling.configure("cxr", "export")  # checks the options, and adds @options and @config
run:
  - $job.run(@config)
finalize:
  - $bundling.finalize()
