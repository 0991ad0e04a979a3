# Does a model hold on a second cohort, and what helps if it does not? Give study.yaml:
#   --variants generalization.yaml --second_labels ...
variants:
  original: {}
  retrained:
    train_on: second
  fine_tuned:
    train_on: second
    start_from: original
    lr: 1.0e-4
  # A penalty of 0.0005 times the sum of squared weights, which Adam takes as twice that decay.
  l2:
    optimizer#_target_: torch.optim.Adam
    weight_decay: 1.0e-3
