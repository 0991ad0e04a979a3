# One setting each: a search would cost hours of fine-tuning. The recipe around them was chosen with cross-entropy.
cross_entropy:
  loss: cross_entropy
  label_smoothing: 0
ours: {}
paper_recipe:
  overlay: paper.yaml
paper_loss:
  false_alarm_weight: 0
  warmup: 0
  label_smoothing: 0
libauc_dro:
  weighted_sampling: true
  train#trainer#prepare_batch: {_target_: tests.benchmarks.losses.peers.WithIndex, augmentation: "@augmentation"}
  loss_function: {_target_: tests.benchmarks.losses.peers.LibAUC, kind: dro, cases: $len(@cohort.images), strength: 1}
focal:
  loss_function: {_target_: tests.benchmarks.losses.peers.Focal, gamma: 2, class_weights: "@loss_weights"}
