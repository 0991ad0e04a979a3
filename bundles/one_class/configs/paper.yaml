# The one-class settings of Gao and Wu (2020), to lay over train.yaml:
#   --config_file "['bundles/one_class/configs/train.yaml','bundles/one_class/configs/paper.yaml']"
# Each image then tunes the last two layers for 100 Adam steps at lr, and scoring needs the training images.
method: paper
width: 64
epochs: 200
batch_size: 128
lr: 1.0e-3  # 1.0e-5 for its mammograms
