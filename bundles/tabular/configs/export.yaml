# Makes a trained run into a self-contained MONAI bundle with a model card, and into ONNX; docs/export.md.
run_dir: null
output_dir: null
onnx: true
authors: null  # for the model card
data_source: null  # likewise: where the rows came from, what they describe, and how they were labelled
trust_run: false
bundle_root: .
# Every config takes these, and this one has no use for them.
dataset_dir: null
batch_size: 1

imports:
  - $import monai_reshape.workflows as workflows
  - $import monai_reshape.workflows.export as export

options: $export.PackagingOptions.from_config()
output: $workflows.OutputFolder(@options.output_dir)
trained: $workflows.RunFolder(@options.run_dir, @options.trust_run)
model: $export.row_model(@trained)

initialize:
  - $workflows.explain_errors()
  - $@options.check()
  - $workflows.start("cpu")
run:
  - "@output"
  - $export.export_run(@options, @model, @output)
finalize:
  - $workflows.stop()
