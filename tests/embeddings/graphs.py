"""Small synthetic graphs, and the three scoring functions as plain formulas."""

import numpy as np
import pandas as pd
import pytest
import torch

from embeddings.graph import Triples, hold_out
from embeddings.model import TableEmbedding
from embeddings.settings import settings_for

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]
MODELS = ["transe", "hole", "convkb"]


def clubs(members=60, size=6):
    """People who know everyone in their own club (relation 0), and belong to it (relation 1)."""
    club = np.arange(members) // size
    knows = [(a, 0, b) for a in range(members) for b in range(members) if a != b and club[a] == club[b]]
    triples = np.array(knows + [(a, 1, members + club[a]) for a in range(members)], np.int32)
    train, held = hold_out(triples, len(triples) // 5, seed=0)
    valid, test = np.array_split(held, 2)
    return Triples(
        node_count=members + members // size, relation_count=2, train=train, valid=valid, test=test
    )


def write_clubs(folder, parts=("train", "valid", "test")):
    folder.mkdir()
    for part in parts:
        lines = [f"{h:03}\t{('knows', 'member of')[r]}\t{t:03}\n" for h, r, t in getattr(clubs(), part)]
        (folder / f"{part}.txt").write_text("".join(lines))
    return folder


def write_drives(path, sequences=8, frames=16, seed=0):
    """A table in which each drive keeps three of seven labels throughout."""
    random = np.random.default_rng(seed)
    labels = ["car", "bus", "pedestrian", "bicycle", "truck", "motorcycle", "forklift"]
    rows = [
        (f"s{sequence}", frame, label, f"{label}{number}")
        for sequence in range(sequences)
        for label in random.choice(labels, 3, replace=False)
        for frame in range(frames)
        for number in range(2)
    ]
    pd.DataFrame(rows, columns=["sequence", "frame", "label", "id"]).to_csv(path, index=False)
    return path


def random_model(name, graph, device="cpu", dim=6):
    torch.manual_seed(1)
    model = TableEmbedding(settings_for(name, dim=dim), graph.node_count, graph.relation_count)
    for weights in model.parameters():
        weights.normal_()
    return model.to(device)


def plain_scores(name, weights, h, r, t):
    """Score (n, width) vectors as the models' papers write it, with none of the product's code."""
    if name == "transe":
        return -torch.linalg.vector_norm(h + r - t, 1, dim=-1)
    if name == "convkb":
        image = torch.stack([h, r, t], -1)[:, None]
        maps = torch.conv2d(
            image, weights["interaction.filters"][:, None, None], weights["interaction.biases"][:, 0]
        )
        return maps.relu().flatten(1) @ weights["interaction.dense"].flatten()
    # r . (h circularly correlated with t), for the real signals whose spectra the vectors are.
    h, r, t = map(real_signals, (h, r, t))
    length = h.shape[1]
    correlation = torch.stack([(h * t.roll(-shift, 1)).sum(1) for shift in range(length)], 1)
    return (r * correlation).sum(1) * length / (length // 2)


def real_signals(vectors):
    spectra = torch.complex(vectors[:, ::2], vectors[:, 1::2])
    return torch.fft.irfft(torch.cat([torch.zeros_like(spectra[:, :1]), spectra], 1), vectors.shape[1] + 1)
