"""Small drives whose motion is known by construction, as world-frame tables."""

import numpy as np
import pandas as pd


def street(sequence="a", seconds=6, rate_hz=2):
    """The vehicle drives along x at 10 m/s, 20 m behind a lorry, past a parked car and toward a walker."""
    time_s = np.arange(seconds * rate_hz + 1) / rate_hz
    frames = {"sequence": sequence, "frame": range(len(time_s)), "time": 1.6e9 + time_s}
    frames |= {"ego_x": 1000 + 10 * time_s, "ego_y": 500.0, "ego_yaw": 0.0}
    objects = [
        {"id": "lorry", "label": "truck", "x": 1020 + 10 * time_s, "y": 500.0, "yaw": 0.0, "length": 7.0},
        {"id": "parked", "label": "car", "x": 1030.0, "y": 496.0, "yaw": np.pi, "length": 4.0},
        {
            "id": "walker",
            "label": "pedestrian",
            "x": 1070 - 1.5 * time_s,
            "y": 508.0,
            "yaw": np.pi,
            "length": 0.6,
        },
    ]
    boxes = pd.concat([pd.DataFrame(frames | each) for each in objects], ignore_index=True)
    return boxes.assign(width=np.minimum(boxes["length"], 2))
