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


def scenarios():
    """One sequence for each of the usual scenarios, named after it. Places are x + iy, over 10 s at 5 Hz."""
    time_s = np.arange(51) / 5
    straight = 10 * time_s + 0j
    turned = np.clip(time_s - 3, 0, np.pi) / 2  # a quarter of a circle of 12 m, at 6 m/s
    turning = (
        6 * np.minimum(time_s, 3) + 12j * (1 - np.exp(1j * turned)) + 6j * np.maximum(time_s - 3 - np.pi, 0)
    )
    slowed_s = np.clip(time_s - 3, 0, 2)
    braking = 10 * np.minimum(time_s, 3) + 10 * slowed_s - 2.5 * slowed_s**2 + 0j
    merging = 14 + 10.5 * time_s + 1.75j * (1 + np.cos(np.pi * np.clip(time_s - 3, 0, 3) / 3))
    drives = {
        "left turn": (turning, "car", 50 - 10 * time_s + 3.5j),
        "cut-in": (straight, "car", merging),
        "stop for a walker": (braking, "pedestrian", 43.5 + 1.5j * (time_s - 4.6)),
        "close pass": (straight, "cyclist", 25 + 4 * time_s - 2.1j),
    }
    return pd.concat([_drive(name, time_s, *drive) for name, drive in drives.items()], ignore_index=True)


def _drive(name, time_s, ego, label, other):
    def heading(path):
        return np.angle(np.gradient(path))

    length, width = {"car": (4.5, 1.8), "pedestrian": (0.6, 0.6), "cyclist": (1.8, 0.6)}[label]
    frames = {"sequence": name, "frame": range(len(time_s)), "time": 1.6e9 + time_s}
    frames |= {"ego_x": 1000 + ego.real, "ego_y": 500 + ego.imag, "ego_yaw": heading(ego)}
    box = {"id": label, "label": label, "x": 1000 + other.real, "y": 500 + other.imag, "yaw": heading(other)}
    return pd.DataFrame(frames | box | {"length": length, "width": width})
