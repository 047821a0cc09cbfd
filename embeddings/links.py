"""A relation's likeliest missing links, with probabilities calibrated on the validation triples."""

from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from embeddings.graph import Graph
from embeddings.model import Embedding
from embeddings.ranking import KnownLinks, id_tensor, query_blocks
from scenedata.errors import UserError
from scenedata.names import compact
from scenedata.options import option

MAX_ROWS = 20_000_000
# Calibration samples heads until it has about this many scores, within these limits on their number.
_CALIBRATION_SCORES = 10_000_000
_CALIBRATION_HEADS = (200, 5_000)
_NEGATIVES_PER_HEAD = 32


class LinkPredictor:
    """Predicts tails of one relation. The candidates are its own tails, or ``tails`` (sorted ids).

    A probability comes from a logistic regression on two features: the tail's log-softmax among its head's
    candidates, and the head's log degree. It estimates the share of facts among such pairs that training did
    not see. A pair is called open if it could be predicted, that is, if it is no known fact.
    """

    def __init__(
        self, model: Embedding, graph: Graph, relation: int, tails: np.ndarray | None = None
    ) -> None:
        self.model, self.relation = model, relation
        self._tensor = partial(id_tensor, device=model.device)
        train, valid, test = (part[part[:, 1] == relation] for part in (graph.train, graph.valid, graph.test))
        facts = np.concatenate([train, valid, test])
        self.heads = np.unique(facts[:, 0])
        """The nodes that are a head of the relation in some fact."""
        self.tails = self._tensor(np.unique(facts[:, 2]) if tails is None else tails)
        self.facts = KnownLinks(self._tensor(facts), self.tails)
        self.reflexive = bool((facts[:, 0] == facts[:, 2]).any())
        self.log_degrees = self._tensor(np.bincount(train[:, 0], minlength=graph.node_count)).log1p()
        if not len(valid):
            raise UserError(
                f"No validation triple has the relation {compact(graph.relations[relation])}, so its "
                "probabilities cannot be calibrated. Train on more data, or use `scenekg embed score`."
            )
        self.slope, self.degree_slope, self.intercept = self._calibrate(valid, len(valid) + len(test))

    def predict(self, heads: np.ndarray, top: int) -> pd.DataFrame:
        """Each head's ``top`` new tails (0 for all), best first: ``head``, ``tail``, ``probability``."""
        top = min(top or len(self.tails), len(self.tails))
        if (rows := len(heads) * top) > MAX_ROWS:
            raise UserError(f"That is {rows:,} rows, over the limit of {MAX_ROWS:,}; lower {option('top')}.")
        parts = []
        for block in query_blocks(len(heads), self.tails):
            these = self._tensor(heads[block])
            log_shares = self._log_shares(these)
            best, columns = log_shares.masked_fill_(~self._is_open(these), -torch.inf).topk(top)
            degrees = self.log_degrees[these, None]
            logits = self.slope * best.double() + self.degree_slope * degrees + self.intercept
            cells = (these[:, None].expand_as(best), self.tails[columns], logits.sigmoid())
            parts.append([each[best.isfinite()].cpu().numpy() for each in cells])
        head, tail, probability = map(np.concatenate, zip(*parts, strict=True))
        return pd.DataFrame({"head": head, "tail": tail, "probability": probability})

    def _calibrate(self, valid: np.ndarray, hidden_facts: int) -> tuple[float, float, float]:
        """Fit the regression, and return its two slopes and its intercept.

        The positives are validation facts, weighted to stand for all ``hidden_facts`` that training did not
        see. The negatives are open pairs, weighted to stand for those of all heads.
        """
        from sklearn.linear_model import LogisticRegression

        random = np.random.default_rng(0)
        count = int(np.clip(_CALIBRATION_SCORES // len(self.tails), *_CALIBRATION_HEADS))
        positives = self._fact_examples(self._tensor(random.permutation(valid)[:count]))
        heads = random.permutation(self.heads)[:count]
        negatives, weights = self._open_examples(self._tensor(heads))
        if not len(negatives):  # every pair is a fact, so nothing will be predicted
            return 0.0, 0.0, 0.0
        fact_weights = np.full(len(positives), hidden_facts / len(positives))
        fitted = LogisticRegression(max_iter=1000).fit(
            np.concatenate([positives, negatives]),
            np.repeat([1, 0], [len(positives), len(negatives)]),
            np.concatenate([fact_weights, weights * len(self.heads) / len(heads)]),
        )
        return float(fitted.coef_[0, 0]), float(fitted.coef_[0, 1]), float(fitted.intercept_[0])

    def _fact_examples(self, triples: Tensor) -> np.ndarray:
        """The (n, 2) features of (n, 3) facts."""
        heads, _, tails = triples.T.contiguous()
        columns = torch.searchsorted(self.tails, tails)[:, None]
        blocks = query_blocks(len(heads), self.tails)
        log_shares = torch.cat([self._log_shares(heads[block]).gather(1, columns[block]) for block in blocks])
        return torch.column_stack([log_shares, self.log_degrees[heads]]).double().cpu().numpy()

    def _open_examples(self, heads: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """Features and importance weights of a sample of open pairs, which favours those that score well."""
        random = torch.Generator(heads.device).manual_seed(0)
        examples = []
        for block in query_blocks(len(heads), self.tails):
            log_shares, is_open = self._log_shares(heads[block]), self._is_open(heads[block])
            among_open = log_shares.masked_fill(~is_open, -1e30).softmax(1)
            chances = (_NEGATIVES_PER_HEAD * (among_open + 1 / len(self.tails))).clamp_(max=1) * is_open
            kept = torch.bernoulli(chances, generator=random).nonzero(as_tuple=True)
            degrees = self.log_degrees[heads[block][kept[0]]]
            examples.append(torch.column_stack([log_shares[kept], degrees, 1 / chances[kept]]))
        table = torch.cat(examples).double().cpu().numpy()
        return table[:, :2], table[:, 2]

    @torch.no_grad()
    def _log_shares(self, heads: Tensor) -> Tensor:
        """(heads, tails): the log-softmax of each head's scores."""
        relations = torch.full_like(heads, self.relation)
        return self.model.score_candidates(heads, relations, self.tails).log_softmax(1)

    def _is_open(self, heads: Tensor) -> Tensor:
        """(heads, tails): whether a pair is open. A loop is open only if the relation has loops."""
        is_open = (heads[:, None] != self.tails) | self.reflexive
        is_open[self.facts.cells(heads, torch.full_like(heads, self.relation))] = False
        return is_open
