"""Training and evaluation tools that all learners share, from checkpoints to bootstrap intervals."""
