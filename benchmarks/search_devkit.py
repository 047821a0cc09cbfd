"""The searches' questions, answered with the nuScenes devkit. It runs in the devkit's own environment.

python search_devkit.py VERSION_FOLDER    # prints JSON: seconds to load; seconds and rows by question
"""

import json
import re
import sys
import time
from collections import Counter
from itertools import combinations
from pathlib import Path

START_S = time.perf_counter()

import numpy as np  # noqa: E402
from nuscenes import NuScenes  # noqa: E402
from pyquaternion import Quaternion  # noqa: E402

FOLDER = Path(sys.argv[1])
DATA = NuScenes(FOLDER.name, str(FOLDER.parent), verbose=False)
LOAD_S = time.perf_counter() - START_S
PEDESTRIAN = "human.pedestrian"


def boxes(sample, category=""):
    listed = (DATA.get("sample_annotation", token) for token in sample["anns"])
    return [box for box in listed if box["category_name"].startswith(category)]


def attributes(box):
    return [DATA.get("attribute", token)["name"] for token in box["attribute_tokens"]]


def cyclists(sample):
    return [box for box in boxes(sample, "vehicle.bicycle") if "cycle.with_rider" in attributes(box)]


def places(sample, chosen):
    """Metres ahead and to the left of the ego vehicle."""
    pose = DATA.get("ego_pose", DATA.get("sample_data", sample["data"]["LIDAR_TOP"])["ego_pose_token"])
    centres = np.reshape([box["translation"] for box in chosen], (-1, 3)) - pose["translation"]
    return (centres @ Quaternion(pose["rotation"]).rotation_matrix)[:, :2].round(3)


def within(sample, chosen, metres):
    return np.sum(np.hypot(*places(sample, chosen).T).round(3) <= metres) if chosen else 0


def says(sample, word):
    description = DATA.get("scene", sample["scene_token"])["description"]
    return bool(re.search(rf"(?<!after )\b{word}\b", description, re.IGNORECASE))


def categories(sample):
    return {box["category_name"] for box in boxes(sample)}


def frames(test):
    return [sample["token"] for sample in DATA.sample if test(sample)]


def changes(step):
    held = {sample["token"]: bool(boxes(sample, PEDESTRIAN)) for sample in DATA.sample}
    return frames(lambda sample: sample["prev"] and held[sample["token"]] - held[sample["prev"]] == step)


def coverage(word):
    totals = Counter((says(sample, word), bool(boxes(sample, PEDESTRIAN))) for sample in DATA.sample)
    return {said for said, _ in totals}


def closest_approach():
    nearest = {}
    for sample in DATA.sample:
        for metres in np.hypot(*places(sample, cyclists(sample)).T):
            nearest[sample["scene_token"]] = min(metres, nearest.get(sample["scene_token"], metres))
    return nearest


def rare_pairs():
    held = {}
    for sample in DATA.sample:
        held.setdefault(sample["scene_token"], set()).update(categories(sample))
    pairs = Counter(pair for names in held.values() for pair in combinations(sorted(names), 2))
    return [pair for pair, scenes in pairs.items() if scenes <= 30]


def objects_ahead():
    placed = (place for sample in DATA.sample for place in places(sample, boxes(sample, PEDESTRIAN)))
    return [(ahead, left) for ahead, left in placed if 0 < ahead <= 10 and abs(left) <= 6]


def scenario(sample):
    return (
        says(sample, "night")
        and says(sample, "rain")
        and len(boxes(sample, PEDESTRIAN)) >= 5
        and not boxes(sample, "vehicle.bus")
        and within(sample, cyclists(sample), 10)
    )


QUESTIONS = {
    "rare class": lambda: frames(lambda sample: boxes(sample, "animal")),
    "common class": lambda: frames(lambda sample: boxes(sample, "vehicle.car")),
    "cyclist nearby": lambda: frames(lambda sample: within(sample, cyclists(sample), 10)),
    "common class nearby": lambda: frames(lambda sample: within(sample, boxes(sample, "vehicle.car"), 10)),
    "crowd": lambda: frames(lambda sample: len(boxes(sample, PEDESTRIAN)) >= 5),
    "two wide measures": lambda: frames(
        lambda sample: (
            len(boxes(sample, PEDESTRIAN)) >= 5 and within(sample, boxes(sample, "vehicle.car"), 10)
        )
    ),
    "five conditions": lambda: frames(scenario),
    "count by distance": lambda: frames(lambda sample: within(sample, boxes(sample, PEDESTRIAN), 10) >= 5),
    "class-coverage": lambda: Counter(name for sample in DATA.sample for name in categories(sample)),
    "class-enters": lambda: changes(1),
    "class-leaves": lambda: changes(-1),
    "closest-approach": closest_approach,
    "crowded-frames": lambda: frames(lambda sample: len(boxes(sample, PEDESTRIAN)) >= 30),
    "light-coverage": lambda: coverage("night"),
    "objects-ahead": objects_ahead,
    "rare-pairs": rare_pairs,
    "sequences-with": lambda: Counter(sample["scene_token"] for sample in DATA.sample if cyclists(sample)),
    "weather-coverage": lambda: coverage("rain"),
    "what-they-do": lambda: {
        (box["category_name"], name)
        for sample in DATA.sample
        for box in boxes(sample, "vehicle")
        for name in attributes(box)
    },
}

answers = {}
for question, answer in QUESTIONS.items():
    start_s = time.perf_counter()
    rows = len(answer())
    answers[question] = [time.perf_counter() - start_s, rows]
print(json.dumps({"load_s": LOAD_S, "answers": answers}))
