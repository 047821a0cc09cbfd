"""Likely relations among classes, with no scene to look at."""

from collections import Counter
from itertools import permutations

import numpy as np
import pandas as pd
import torch

from scenedata.errors import UserError, unknown
from scenedata.indoor import PREDICATE_LABELS
from scenegraph.prior.counts import PairCounts


def suggestions(
    counts: PairCounts,
    classes: dict[str, str],
    labels: list[tuple[str, str]],
    predicate: str | None,
    top: int,
) -> pd.DataFrame:
    """``subject``, ``predicate``, ``object``, their ``probability`` where the two meet, and its evidence.

    ``labels`` are the user's, each with its class IRI. Several give the relations among them, likeliest
    first. One gives its own to any class, commonest first: a pillow lies on a bed more often than on a
    bench, however sure that is where there is one.
    """
    if not labels or top < 0:
        raise UserError("Give at least one class in --labels, and a --top of 0 or more.")
    places = {iri: place for place, iri in enumerate(classes)}
    # Twice is enough to ask how two of a kind relate.
    given = [
        (label, places[iri]) for (label, iri), times in Counter(labels).items() for _ in range(min(times, 2))
    ]
    any_class = [(given[0], (label, place)) for place, label in enumerate(classes.values())]
    pairs = list(dict.fromkeys(permutations(given, 2))) or any_class
    names = np.array([[a, b] for (a, _), (b, _) in pairs]).repeat(len(PREDICATE_LABELS), axis=0)
    subject, target = torch.tensor([[a, b] for (_, a), (_, b) in pairs]).T
    rates, meetings = counts(subject, target)
    rows = pd.DataFrame(
        {
            "subject": names[:, 0],
            "predicate": np.tile(PREDICATE_LABELS, len(pairs)),
            "object": names[:, 1],
            "probability": rates.double().ravel().numpy().round(6),
            "triplets": counts.counts[subject, target, 1:].long().ravel().numpy(),
            "meetings": meetings.long().expand_as(rates).ravel().numpy(),
        }
    )
    if predicate is not None:
        spelled = {"".join(label.split()): label for label in PREDICATE_LABELS}
        wanted = spelled.get("".join(filter(str.isalpha, predicate.removeprefix("ssg:"))).lower())
        if wanted is None:
            raise unknown("predicate", predicate, PREDICATE_LABELS)
        rows = rows[rows["predicate"] == wanted]
    order = ["triplets"] * (len(given) == 1) + ["probability"]
    return rows.sort_values(order, ascending=False, kind="stable", ignore_index=True)[: top or None]
