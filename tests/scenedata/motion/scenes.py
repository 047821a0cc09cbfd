"""Synthetic drives for the motion tests. A route is a function from seconds to x + iy in the world."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from scenedata.motion.derive import derive_motion
from scenedata.motion.kinds import Kind
from scenedata.tables import SceneTables, Source

KINDS = {
    "car": Kind.VEHICLE,
    "bike": Kind.CYCLIST,
    "person": Kind.PERSON,
    "dog": Kind.ANIMAL,
    "cone": Kind.FIXED,
}
SIZES_M = {"car": (4.5, 1.8), "bike": (1.8, 0.6)}


@dataclass(frozen=True)
class Recording:
    """How a drive is recorded. A detector's boxes have scores, go missing and are sometimes turned round."""

    rate_hz: float = 10
    noise_m: float = 0
    detector: bool = False
    seed: int = 0


def ease(t, start_s, end_s):
    """A smooth step from 0 to 1."""
    return (1 - np.cos(np.pi * np.clip((t - start_s) / (end_s - start_s), 0, 1))) / 2


def straight(start, velocity):
    return lambda t: start + velocity * t + 0j


def at_speeds(times_s, speeds_mps, start=0):
    """Along x, at speeds that change linearly between the given times."""
    fine = np.arange(-1, 60, 0.01)
    covered = np.cumsum(np.interp(fine, times_s, speeds_mps)) * 0.01
    return lambda t: start + np.interp(t, fine, covered) - np.interp(0, fine, covered) + 0j


def sidestep(route, left_m, start_s, end_s):
    return lambda t: route(t) + 1j * left_m * ease(t, start_s, end_s)


def on_road(route, start_m, radius_m, angle_deg):
    """Lay a route along x onto a road that bends from ``start_m`` on; to the left for a positive angle."""
    fine = np.arange(-200, 800, 0.05)
    heading = np.sign(angle_deg) * np.clip((fine - start_m) / radius_m, 0, np.radians(abs(angle_deg)))
    line = fine[0] + np.cumsum(np.exp(1j * heading)) * 0.05

    def bent(t):
        along, left = route(t).real, route(t).imag
        return np.interp(along, fine, line) + 1j * left * np.exp(1j * np.interp(along, fine, heading))

    return bent


def _yaw(route, time_s):
    """The direction of travel, kept while standing; 0 for what never moves."""
    step = route(time_s + 0.05) - route(time_s - 0.05)
    return pd.Series(np.angle(step)).where(abs(step) > 1e-3).ffill().bfill().fillna(0).to_numpy()


def drive(ego, objects=None, how=None, seconds=14, yaws=None, sequence="s"):
    """The tables of a drive. An object's name is its label and, optionally, a number: car, car2."""
    how = how or Recording()
    random = np.random.default_rng(how.seed)
    time_s = np.arange(0, seconds + 1e-9, 1 / how.rate_hz)
    if how.noise_m:
        time_s[1:] += random.uniform(-0.05, 0.05, len(time_s) - 1) / how.rate_hz
    yaws = yaws or {}
    origin, heading = ego(time_s), yaws.get("ego", _yaw(ego, time_s)) + 0 * time_s
    frames = pd.DataFrame(
        {"frame": np.arange(len(time_s)).astype(str), "elapsed_s": time_s, "sequence": sequence}
    )
    frames = frames.assign(
        frame_index=frames.index, ego_x_m=origin.real, ego_y_m=origin.imag, ego_yaw_rad=heading
    )
    entities, boxes = [], []
    for name, route in (objects or {}).items():
        label = name.rstrip("0123456789")
        entities.append({"sequence": sequence, "entity": name, "track": name, "label": label})
        noise = random.normal(0, how.noise_m, (3, len(time_s)))
        place = (route(time_s) + noise[0] + 1j * noise[1] - origin) * np.exp(-1j * heading)
        flipped = how.detector * (random.random(len(time_s)) < 0.1)
        yaw = yaws.get(name, _yaw(route, time_s)) - heading + noise[2] / 4 + np.pi * flipped
        length, width = SIZES_M.get(label, (0.6, 0.6))
        rows = frames[["sequence", "frame"]].assign(entity=name, is_box=True, x_m=place.real, y_m=place.imag)
        rows = rows.assign(yaw_rad=yaw, length_m=length, width_m=width, score=0.9 if how.detector else np.nan)
        boxes.append(rows[random.random(len(rows)) >= 0.07 * how.detector])
    parts = {"entities": pd.DataFrame(entities), "observations": pd.concat(boxes)} if boxes else {}
    return SceneTables.of(Source(), sequences=pd.DataFrame({"sequence": [sequence]}), frames=frames, **parts)


def events(tables, *names, thresholds=None):
    """The events of some classes, with "ego" for the recording vehicle and "" for no other party."""
    found = derive_motion(tables, KINDS, thresholds).events
    found = found.assign(
        track=found["track"].mask(found["is_ego"], "ego"),
        other_track=found["other_track"].mask(found["other_is_ego"], "ego").fillna(""),
    )
    return found[found["event"].isin(names)] if names else found


def told(tables, *names, thresholds=None):
    """The same as sorted sentences, such as "car CutIn ego"."""
    found = events(tables, *names, thresholds=thresholds)
    return sorted((found["track"] + " " + found["event"] + " " + found["other_track"]).str.strip())
