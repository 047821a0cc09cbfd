"""A relation's likeliest missing links, with probabilities calibrated on the validation triples."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from embeddings.graph import Graph
from embeddings.model import Embedding
from embeddings.ranking import KnownLinks, query_blocks
from scenedata.errors import UserError
from scenedata.names import compact

MAX_ROWS = 20_000_000
_CALIBRATION_SCORES = 10_000_000
_CALIBRATION_HEADS = (200, 5_000)
_KEPT_PER_HEAD = 32


class LinkPredictor:
    """Predicts tails of one relation. The candidates are its own tails, or ``tails`` (sorted ids).

    A probability is the share of facts among the pairs that training did not see and that look like
    this one: in the tail's part of its head's softmax, and in how many tails the head is known to have.
    """

    def __init__(
        self, model: Embedding, graph: Graph, relation: int, tails: np.ndarray | None = None
    ) -> None:
        self.model, self.relation = model, relation
        train, valid, test = (part[part[:, 1] == relation] for part in (graph.train, graph.valid, graph.test))
        facts = np.concatenate([train, valid, test])
        self.heads = np.unique(facts[:, 0])
        """The relation's own heads."""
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
        if len(heads) * top > MAX_ROWS:
            raise UserError(
                f"That is {len(heads) * top:,} rows, over the limit of {MAX_ROWS:,}; lower --top."
            )
        parts = []
        for block in query_blocks(len(heads), self.tails):
            these = self._tensor(heads[block])
            log_shares = self._log_shares(these)
            best, columns = log_shares.masked_fill_(~self._is_open(these), -torch.inf).topk(top)
            logits = (
                self.slope * best.double()
                + self.degree_slope * self.log_degrees[these, None]
                + self.intercept
            )
            found = {
                "head": these[:, None].expand_as(best),
                "tail": self.tails[columns],
                "probability": logits.sigmoid(),
            }
            parts.append(
                pd.DataFrame({name: cells[best.isfinite()].cpu().numpy() for name, cells in found.items()})
            )
        return pd.concat(parts, ignore_index=True)

    def _calibrate(self, valid: np.ndarray, hidden_facts: int) -> tuple[float, float, float]:
        """Fit a logistic curve to the validation facts, standing for all hidden ones, and the open pairs."""
        from sklearn.linear_model import LogisticRegression

        random = np.random.default_rng(0)
        count = int(np.clip(_CALIBRATION_SCORES // len(self.tails), *_CALIBRATION_HEADS))
        positives = self._fact_examples(self._tensor(random.permutation(valid)[:count]))
        heads = random.permutation(self.heads)[:count]
        negatives, weights = self._open_examples(self._tensor(heads))
        if not len(negatives):  # every pair is a fact, so nothing will be predicted
            return 0.0, 0.0, 0.0
        fitted = LogisticRegression(max_iter=1000).fit(
            np.concatenate([positives, negatives]),
            np.repeat([1, 0], [len(positives), len(negatives)]),
            np.concatenate(
                [
                    np.full(len(positives), hidden_facts / len(positives)),
                    weights * len(self.heads) / len(heads),
                ]
            ),
        )
        return float(fitted.coef_[0, 0]), float(fitted.coef_[0, 1]), float(fitted.intercept_[0])

    def _fact_examples(self, triples: Tensor) -> np.ndarray:
        heads, _, tails = triples.T.contiguous()
        columns = torch.searchsorted(self.tails, tails)[:, None]
        blocks = query_blocks(len(heads), self.tails)
        log_shares = torch.cat([self._log_shares(heads[block]).gather(1, columns[block]) for block in blocks])
        return torch.column_stack([log_shares, self.log_degrees[heads]]).double().cpu().numpy()

    def _open_examples(self, heads: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """Features and weights of a sample of open pairs, which favours the few that score well."""
        random = torch.Generator(heads.device).manual_seed(0)
        examples = []
        for block in query_blocks(len(heads), self.tails):
            log_shares, is_open = self._log_shares(heads[block]), self._is_open(heads[block])
            among_open = log_shares.masked_fill(~is_open, -1e30).softmax(1)
            chances = (_KEPT_PER_HEAD * (among_open + 1 / len(self.tails))).clamp_(max=1) * is_open
            kept = torch.bernoulli(chances, generator=random).nonzero(as_tuple=True)
            degrees = self.log_degrees[heads[block][kept[0]]]
            examples.append(torch.column_stack([log_shares[kept], degrees, 1 / chances[kept]]))
        table = torch.cat(examples).double().cpu().numpy()
        return table[:, :2], table[:, 2]

    @torch.no_grad()
    def _log_shares(self, heads: Tensor) -> Tensor:
        return self.model.score_candidates(
            heads, torch.full_like(heads, self.relation), self.tails
        ).log_softmax(1)

    def _is_open(self, heads: Tensor) -> Tensor:
        """(heads, tails): whether a pair could be predicted."""
        is_open = (heads[:, None] != self.tails) | self.reflexive
        is_open[self.facts.cells(heads, torch.full_like(heads, self.relation))] = False
        return is_open

    def _tensor(self, ids: np.ndarray) -> Tensor:
        return torch.tensor(ids, dtype=torch.int64, device=self.model.device)
