import json

import numpy as np
import pytest

from benchmarks import readers as benchmark
from scenedata.readers import nuscenes
from scenedata.synthetic import traffic
from scenedata.synthetic.nuscenes import TRAINVAL, generate


def contents(folder):
    return {path.stem: json.loads(path.read_bytes()) for path in folder.iterdir()}


def test_a_seed_repeats(tmp_path):
    first, again, other = (
        generate(tmp_path / str(i), scenes=2, seed=seed) for i, seed in enumerate([1, 1, 2])
    )
    assert contents(first) == contents(again) != contents(other)


def test_every_table_has_the_real_fields(tmp_path, real_data):
    def fields(folder):
        return {name: set(rows[0]) for name, rows in contents(folder).items()}

    assert fields(generate(tmp_path, scenes=1)) == fields(real_data / "nuscenes/v1.0-mini")


def test_the_large_size_has_trainvals_shape_and_no_dangling_link(tmp_path, caplog):
    folder = generate(tmp_path, scenes=6, size=TRAINVAL)
    tables = contents(folder)
    trainval = {"sample": 34_149, "sample_annotation": 1_166_187, "instance": 64_386, "ego_pose": 2_631_083}
    assert {name: len(tables[name]) * 850 / 6 for name in trainval} == pytest.approx(trainval, rel=0.15)
    assert all((tmp_path / row["filename"]).is_file() for row in tables["map"])
    read = nuscenes.read(folder)
    assert not [record for record in caplog.records if record.levelname == "WARNING"]
    assert read.observations["is_box"].sum() == len(tables["sample_annotation"])
    assert len(read.images) == 6 * len(read.frames)


def test_there_are_patterns_to_learn(tmp_path):
    tables = nuscenes.read(generate(tmp_path, scenes=30))
    frames = tables.observations.merge(tables.entities).groupby("label")["frame"].agg(set)
    for cue, companion in (
        ("movable_object.trafficcone", "human.pedestrian.construction_worker"),
        ("human.pedestrian.stroller", "human.pedestrian.child"),
        ("static_object.bicycle_rack", "vehicle.bicycle"),
    ):
        assert len(frames[cue] & frames[companion]) / len(frames[cue]) > 0.8
        assert len(frames[companion]) / len(tables.frames) < 0.5
    assert {"night", "rain", "cycle.with_rider"} <= set(frames.index)


def test_the_reader_benchmark_runs(capsys):
    benchmark.main(["--scenes", "1"])
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()[1:]] == ["json.load", "scenekg"]


def test_synthetic_traffic_brakes_to_a_halt_as_real_traffic_can():
    rng, times_s = np.random.default_rng(0), np.arange(40) / 2
    road = traffic.Road(0j, yaw_rad=0.0, turn_rad_m=0.0, speed_m_s=5.0)
    tracks = [t for group in traffic.GROUPS * 8 for t in traffic.draw_tracks(rng, group, road, times_s)]
    accelerations_m_s2 = np.concatenate([abs(np.diff(track.position_m, 2)) / 0.5**2 for track in tracks])
    assert accelerations_m_s2.max() == pytest.approx(2)
