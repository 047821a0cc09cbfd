"""The rows of the paper's tables: its own model, and four baselines on the same encoders."""

from typing import ClassVar

import torch

from scenedata.errors import UserError
from scenegraph.data.scenes import Scenes
from scenegraph.models.base import ModelInfo
from scenegraph.models.paper.model import PaperModel
from scenegraph.models.paper.networks import ContextNetwork, CountNetwork, KnowledgeNetwork, SgpnNetwork
from scenegraph.neural.trainer import Trainer
from scenegraph.prior.autoencoder import Prior, standardised


class KnowledgeModel(PaperModel):
    """The paper's model, which fuses the prior's frozen prototypes with what it perceives."""

    network: KnowledgeNetwork
    network_class = KnowledgeNetwork
    takes_prior = needs_prior = True

    def learn(self, scenes: Scenes, prior: Prior | None, trainer: Trainer) -> ModelInfo:
        if prior is None:
            raise UserError(f"The method {self.info.method} needs a prior.")
        prior.copy_prototypes(self.network.object_prototypes, list(scenes.classes))
        self.network.predicate_prototypes.copy_(standardised(prior.network.predicate_prototypes.detach()))
        return super().learn(scenes, prior, trainer)


class NoPriorModel(PaperModel):
    """The first pass of the paper's model alone."""

    network_class = ContextNetwork


class SgpnModel(PaperModel):
    """SGPN (Wald et al., 2020)."""

    network_class = SgpnNetwork


class CoOccurrenceModel(PaperModel):
    """A table: each predicate's share of the triplets between two classes."""

    network: CountNetwork
    network_class = CountNetwork
    over_meetings: ClassVar[bool] = False

    def learn(self, scenes: Scenes, prior: Prior | None, trainer: Trainer) -> ModelInfo:
        class_pairs = torch.tensor(scenes.class_indices(list(scenes.classes))[scenes.pairs])
        self.network.count(class_pairs, torch.tensor(scenes.truth), over_meetings=self.over_meetings)
        # From labels there are no objects to classify, and so no weights to train.
        return self.info if self.info.input == "labels" else super().learn(scenes, prior, trainer)


class LabelPairModel(CoOccurrenceModel):
    """A table: each predicate's count over the times that two classes share a sub-scene."""

    over_meetings = True
