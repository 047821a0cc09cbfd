"""A small room as a person would measure it: exact boxes, and a thin floor."""

import io

import numpy as np
import pandas as pd

from scenegraph.data.boxes import turned

CSV = """id,label,x,y,z,length,width,height,yaw
1,floor,2.5,2,-0.01,5,4,0.02,0
2,wall,2.5,4.05,1.25,5,0.1,2.5,0
3,wall,-0.05,2,1.25,4,0.1,2.5,1.5708
4,bed,1.3,2.95,0.3,1.6,2.1,0.6,0
5,pillow,0.95,3.65,0.66,0.6,0.4,0.14,0
6,pillow,1.65,3.65,0.66,0.6,0.4,0.14,0
7,nightstand,2.45,3.75,0.25,0.45,0.4,0.5,0
8,lamp,2.45,3.75,0.7,0.2,0.2,0.4,0
9,desk,4.1,2.2,0.375,1.3,0.7,0.75,1.5708
10,chair,3.5,2.1,0.45,0.5,0.45,0.9,0.3
11,cup,4.1,2.6,0.8,0.08,0.08,0.1,0
12,laptop,4.1,2.1,0.76,0.33,0.23,0.02,1.5708
13,picture,1.3,3.98,1.6,0.8,0.03,0.5,0
14,fridge,4.5,0.5,0.85,0.6,0.62,1.7,0
15,didgeridoo,3.9,0.4,0.65,0.1,0.1,1.3,0
"""


def boxes():
    return pd.read_csv(io.StringIO(CSV))


def points(table, count=200):
    """Each box's corners and some points within: (n, 3), and each point's id."""
    random, corners = np.random.default_rng(0), np.indices((2, 2, 2)).reshape(3, -1).T - 0.5
    clouds = []
    for row in table.itertuples():
        inner = np.r_[np.tile(corners, (2, 1)), random.random((count - 16, 3)) - 0.5]
        xyz = inner * [row.length, row.width, row.height]
        clouds.append(np.c_[turned(xyz[:, :2], row.yaw), xyz[:, 2]] + np.array([row.x, row.y, row.z]))
    return np.concatenate(clouds), table["id"].to_numpy().repeat(count)


def triplets(found):
    return set(found.relations[["subject", "predicate", "object"]].itertuples(index=False, name=None))
