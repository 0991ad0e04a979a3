ours: {}
