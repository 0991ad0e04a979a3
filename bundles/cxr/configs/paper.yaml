# The chest settings of Bhat et al. (Scientific Reports 2023), to lay over train.yaml:
#   --config_file "['bundles/cxr/configs/train.yaml','bundles/cxr/configs/paper.yaml']"
# Its three tasks: --target Effusion, --target Pneumothorax and --target "[Effusion,Pneumothorax]".
# In each, the positive class is the image without the finding.
positive: absent
backbone: resnet50
weights: swav  # CC BY-NC 4.0
image_size: 256
equalize: true
dynamic_window: true
epochs: 10  # the paper gives no number, but says that the best epoch is usually among the first ten
batch_size: 64
lr: 1.0e-2
weight_decay: 1.0e-5
boosts: 0.2
boost_specificities: [0.90, 0.92, 0.95, 0.98]
false_alarm_weight: 0
warmup: 0
label_smoothing: 0
class_weights: true
weighted_sampling: true
select_by: loss
select_after: 0
tta: none

optimizer#_target_: torch.optim.Adam
lr_scheduler:
  _target_: torch.optim.lr_scheduler.ConstantLR
  optimizer: "@optimizer"
  factor: 1.0
augmentation:
  _target_: monai_reshape.transforms.RandAugmentBatch
  flip: 0.5
  intensity: 0.1  # the paper gives no amount
