# The settings of Shen et al. (Medical Image Analysis 2021), to lay over train.yaml:
#   --config_file "['bundles/mammo_localization/configs/train.yaml','bundles/mammo_localization/configs/paper.yaml']"
# They searched the rate, beta and t; these values lie within their ranges. Give --benign for their second map.
backbone: resnet18
weights: imagenet
image_size: [2944, 1920]
cell_size: 64
patch_size: 256
patches: 6
top_share: 0.02
epochs: 50
lr: 6.3e-5
weight_decay: 3.2e-4
loss: cross_entropy
sparsity: 0.22  # a beta of 1.6e-4 on the sum of 46 x 30 cells
false_alarm_weight: 0
warmup: 0
label_smoothing: 0
class_weights: false
weighted_sampling: true
select_by: auc

optimizer#_target_: torch.optim.Adam
lr_scheduler:
  _target_: torch.optim.lr_scheduler.ConstantLR
  optimizer: "@optimizer"
  factor: 1.0
# Their window's place and size vary by up to 100 pixels.
augmentation:
  _target_: monai_reshape.transforms.RandAugmentBatch
  flip: 0
  intensity: 0
  zoom: 0.04
  shift: 0.04
