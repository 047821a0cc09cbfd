"""The three scoring functions of the driving paper, as AmpliGraph 1.3.1 computed them."""

from embeddings.interactions.base import Chunks, Interaction
from embeddings.interactions.convkb import ConvKB
from embeddings.interactions.hole import HolE
from embeddings.interactions.transe import TransE

__all__ = ["INTERACTIONS", "Chunks", "ConvKB", "HolE", "Interaction", "TransE"]

INTERACTIONS: dict[str, type[Interaction]] = {"transe": TransE, "hole": HolE, "convkb": ConvKB}
