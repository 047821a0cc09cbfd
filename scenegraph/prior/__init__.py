"""The prior: what labels and triplets alone say about classes and their relations."""
