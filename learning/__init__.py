"""What all learners share: device, seeds, checkpoints, folds, intervals and calibration."""
