# Scores every file in dataset_dir with a trained model. List common.yaml before it.
model: null

to_score: "$pandas.DataFrame({'image': sorted(glob.glob('*.dcm', root_dir=@dataset_dir))})"

run:
  - $@network.load_state_dict(torch.load(@model, map_location=@device))
  - $@scorer.run()
  - $@predictions.to_csv(@output_dir + "/predictions.csv", index=False)
