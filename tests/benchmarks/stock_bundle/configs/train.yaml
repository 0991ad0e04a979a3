# Trains on the splits of a table, keeps the best epoch, and scores the held-out images. List common.yaml before it.
labels: null
target: null
pretrained: true
frozen: false
epochs: 10
batch_size: 32
lr: 1.0e-3
# On a CPU the network needs every core, and augmentation takes a fiftieth of its time.
workers: $min(@cores - 1, 12) if @on_gpu else 0

table: $pandas.read_csv(@labels)
items: >-
  ${split: [{'image': os.path.join(@dataset_dir, name), 'label': torch.tensor([float(label)])}
  for name, label in zip(rows['image'], rows[@target])] for split, rows in @table.groupby('split')}
to_score: $@table[~@table["split"].isin(["train", "validation"])]
tested: $@predictions[@predictions["split"] == "test"]

augmentation:
  - _target_: RandFlipd
    keys: image
    prob: 0.5
    spatial_axis: 1
  - _target_: RandScaleIntensityd
    keys: image
    prob: 1
    factors: 0.1
  - _target_: RandAffined
    keys: image
    prob: 1
    spatial_size: ["@image_size", "@image_size"]
    rotate_range: 0.175
    scale_range: [0.1, 0.1]
    translate_range: $[0.05 * @image_size] * 2
    padding_mode: zeros
    cache_grid: true

# The trainer calls train() at every step, which would let a frozen backbone's batch statistics move.
freeze: >-
  $[setattr(part.eval().requires_grad_(False), 'train', bool)
  for part in @network.children() if @frozen and part is not @network.get_classifier()]
optimizer:
  _target_: torch.optim.AdamW
  params: $[parameter for parameter in @network.parameters() if parameter.requires_grad]
  lr: "@lr"

loader:
  _target_: DataLoader
  dataset:
    _target_: CacheDataset
    data: $@items["train"]
    transform: $monai.transforms.Compose(@preprocessing + @augmentation)
    num_workers: "@cores"
    copy_cache: false
    progress: false
  batch_size: "@batch_size"
  shuffle: true
  num_workers: "@workers"
  persistent_workers: $@workers > 0
  pin_memory: "@on_gpu"
trainer:
  _target_: SupervisedTrainer
  device: "@device"
  max_epochs: "@epochs"
  train_data_loader: "@loader"
  non_blocking: true
  network: "@network"
  loss_function:
    _target_: torch.nn.BCEWithLogitsLoss
  optimizer: "@optimizer"
  optim_set_to_none: true
  amp: "@on_gpu"
  decollate: false
  train_handlers:
    - _target_: ValidationHandler
      validator: "@validator"
      interval: 1
    - _target_: LrScheduleHandler
      lr_scheduler: $torch.optim.lr_scheduler.OneCycleLR(@optimizer, @lr, total_steps=@epochs * len(@loader))
      epoch_level: false
      print_lr: false
validator:
  _target_: SupervisedEvaluator
  device: "@device"
  network: "@network"
  val_data_loader:
    _target_: DataLoader
    dataset:
      _target_: CacheDataset
      data: $@items["validation"]
      transform: $monai.transforms.Compose(@preprocessing)
      num_workers: "@cores"
      copy_cache: false
      progress: false
    batch_size: "@scoring_batch_size"
  key_val_metric:
    auc:
      _target_: ROCAUC
      output_transform: "$lambda output: (output['pred'].float(), output['label'])"
  amp: "@on_gpu"
  decollate: false
  val_handlers:
    - _target_: CheckpointSaver
      save_dir: "@output_dir"
      save_dict: {model: "@network"}
      save_key_metric: true
      key_metric_filename: model.pt
      key_metric_greater_or_equal: true

run:
  - "@freeze"
  - $@trainer.run()
  - $@network.load_state_dict(torch.load(@output_dir + "/model.pt"))
  - $@scorer.run()
  - $@predictions.to_csv(@output_dir + "/predictions.csv", index=False)
  - $RocCurveDisplay.from_predictions(@tested[@target], @tested["score"]).figure_.savefig(@output_dir + "/roc.png")
