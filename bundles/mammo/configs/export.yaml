# Makes a trained run into a self-contained MONAI bundle with a model card, and into ONNX; docs/export.md.
run_dir: null
output_dir: null
onnx: true
authors: null  # for the model card
data_source: null  # likewise: where the images came from, whom they show, and how they were labelled
cache_dir: ~/.cache/monai_reshape
batch_size: 32
trust_run: false
device: auto
dataset_dir: null
bundle_root: .

# Other ways to score, each with a threshold of its own; docs/adaptation.md. Several runs: --run_dir "[a,b,c]"
tta: null  # none or flip; by default as in training
operating_point: null  # an earlier output folder of the same runs and options, in place of setting the threshold anew
run_images: null  # where the images of training are now, if they have moved

imports:
  - $import monai_reshape.workflows as workflows
  - $import monai_reshape.workflows.export as export
  - $import monai_reshape.workflows.scorer as scorer

options: $export.ExportOptions.from_config()
local_device: $workflows.local_device(@device)
output: $workflows.OutputFolder(@options.output_dir)
trained: $scorer.Scorer(@options, @local_device)
model: $export.image_model(@trained)

initialize:
  - $workflows.explain_errors()
  - $@options.check()
  - $workflows.start(@local_device)
run:
  - "@output"
  - $export.export_run(@options, @model, @output)
finalize:
  - $workflows.stop()
