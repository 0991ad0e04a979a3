# Every loss gets four settings: two learning rates, and two values of its own main parameter.
cross_entropy:
  loss: cross_entropy
  label_smoothing: 0
  search: {lr: [1.0e-3, 5.0e-3], class_weights: [true, false]}
focal:
  loss_function: {_target_: tests.benchmarks.losses.peers.Focal, gamma: 2, class_weights: "@loss_weights"}
  search: {lr: [1.0e-3, 5.0e-3], loss_function#gamma: [1, 2]}
paper_loss:
  false_alarm_weight: 0
  warmup: 0
  label_smoothing: 0
  search: {lr: [1.0e-3, 5.0e-3], boosts: [0.2, 0.5]}
libauc_dro:
  weighted_sampling: true
  train#trainer#prepare_batch: {_target_: tests.benchmarks.losses.peers.WithIndex}
  loss_function: {_target_: tests.benchmarks.losses.peers.LibAUC, kind: dro, cases: $len(@cohort.images), strength: 1}
  search: {lr: [1.0e-3, 5.0e-3], loss_function#strength: [0.1, 1]}
libauc_cvar:
  weighted_sampling: true
  train#trainer#prepare_batch: {_target_: tests.benchmarks.losses.peers.WithIndex}
  loss_function: {_target_: tests.benchmarks.losses.peers.LibAUC, kind: cvar, cases: $len(@cohort.images), strength: 1}
  search: {lr: [1.0e-3, 5.0e-3], loss_function#strength: [0.1, 0.3]}
smoothed_cross_entropy:
  loss: cross_entropy
  search: {lr: [1.0e-3, 5.0e-3], class_weights: [true, false]}
ours:
  search: {lr: [1.0e-3, 5.0e-3], false_alarm_weight: [0.5, 2]}
