"""Knowledge graph embeddings: TransE, HolE and ConvKB on one trainer, and a bridge to PyKEEN.

To train in memory, give ``trainer.fit`` a ``graph.Triples`` and ``settings.settings_for(...)``.
``trained.TrainedModel`` is a model with its names, as kept in a folder.
"""
