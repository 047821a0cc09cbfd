"""The model of Zhang et al. (NeurIPS 2021), and the baselines that they compare it with."""
