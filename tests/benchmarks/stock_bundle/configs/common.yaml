# What train.yaml and inference.yaml share; list it before either in --config_file.
dataset_dir: null
output_dir: null
backbone: resnet18
image_size: 256
pretrained: false
channels_last: false
device: "$'cuda' if torch.cuda.is_available() else 'cpu'"

imports:
  - $import glob
  - $import os
  - $import pandas
  - $from sklearn.metrics import RocCurveDisplay

on_gpu: $@device != "cpu"
cores: $len(os.sched_getaffinity(0))
threads: "@cores"
# A CPU scores small batches about a third faster than large ones, which spill out of its cache.
scoring_batch_size: $64 if @on_gpu else 4

network_def:
  _target_: timm.create_model
  model_name: "@backbone"
  pretrained: "@pretrained"
  in_chans: 1
  num_classes: 1
network: $@network_def.to(@device, memory_format=torch.channels_last if @channels_last else torch.contiguous_format)

# Keeping the stored type and axes halves the loading time, and equalising after the resize costs almost nothing.
preprocessing:
  - _target_: LoadImaged
    keys: image
    reader: PydicomReader
    swap_ij: false
    dtype: null
  - _target_: EnsureChannelFirstd
    keys: image
    channel_dim: no_channel
  - _target_: Resized
    keys: image
    spatial_size: ["@image_size", "@image_size"]
    mode: area
  - _target_: HistogramNormalized
    keys: image
    max: 1
  - _target_: NormalizeIntensityd
    keys: image
    subtrahend: 0.449
    divisor: 0.226

# Scores the files in `to_score`, which each job defines, and stores nothing of them.
scoring_workers: $min(@cores, 16)
scorer:
  _target_: SupervisedEvaluator
  device: "@device"
  network: "@network"
  val_data_loader:
    _target_: DataLoader
    dataset:
      _target_: Dataset
      data: "$[{'image': os.path.join(@dataset_dir, name)} for name in @to_score['image']]"
      transform: $monai.transforms.Compose(@preprocessing)
    batch_size: "@scoring_batch_size"
    num_workers: "@scoring_workers"
    pin_memory: "@on_gpu"
  val_handlers: ["@outputs"]
  amp: "@on_gpu"
  decollate: false
outputs:
  _target_: ignite.handlers.EpochOutputStore
  output_transform: "$lambda output: output['pred'].float().sigmoid().cpu()"
predictions: $@to_score.assign(score=torch.cat(@outputs.data)[:, 0].numpy())

initialize:
  - $torch.set_num_threads(@threads)
  - $monai.utils.set_determinism(0)
  - $setattr(torch.backends.cudnn, "deterministic", False)
  - $setattr(torch.backends.cudnn, "benchmark", True)
  - $monai.data.set_track_meta(False)
  - $os.makedirs(@output_dir)
