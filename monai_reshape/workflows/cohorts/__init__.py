"""From options to the labelled images of a run, with their patients and splits."""
