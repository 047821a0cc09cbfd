"""The records of nuScenes' and Lyft's tables, as types. Fields not named here are skipped while decoding."""

from typing import Annotated

from msgspec import Meta, Raw, Struct

Vector = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]
# Lyft writes timestamps as floats. The bound is the year 2255, past which float64 drops microseconds.
Microseconds = Annotated[float, Meta(ge=0, le=2**53)]


class Record(Struct, gc=False):
    token: str


class Named(Record):
    """A category or an attribute."""

    name: str


class Scene(Named):
    log_token: str = ""
    description: str | None = None


class Log(Record):
    logfile: str | None = None
    location: str | None = None


class Sample(Record):
    timestamp: Microseconds
    scene_token: str
    prev: str | None = None
    next: str | None = None


class Instance(Record):
    category_token: str


class Sensor(Record):
    channel: str
    modality: str


class CalibratedSensor(Record):
    sensor_token: str


class SampleData(Struct, gc=False):
    sample_token: str
    ego_pose_token: str
    calibrated_sensor_token: str
    timestamp: float
    is_key_frame: bool
    filename: str


class EgoPose(Record):
    # Only one pose in 77 belongs to a key frame, so these two are decoded later, for those alone.
    translation: Raw
    rotation: Raw


class Annotation(Struct, gc=False):
    sample_token: str
    instance_token: str
    translation: Vector
    size: Vector
    rotation: Quaternion
    attribute_tokens: tuple[str, ...] = ()
    num_lidar_pts: int = -1
    num_radar_pts: int = -1
