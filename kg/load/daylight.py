"""Whether a frame was recorded at night, from the sun's position at its time and place."""

import numpy as np
import pandas as pd

CIVIL_DUSK_DEG = -6.0
_J2000 = pd.Timestamp("2000-01-01T12:00Z")


def sun_elevation_deg(time: pd.Series, lat: pd.Series, lon: pd.Series) -> pd.Series:
    """The sun's height above the horizon, from its mean orbit; good to about a tenth of a degree."""
    days = (time - _J2000) / pd.Timedelta(days=1)
    anomaly = np.radians(357.529 + 0.98560028 * days)
    ecliptic = np.radians(280.459 + 0.98564736 * days + 1.915 * np.sin(anomaly) + 0.020 * np.sin(2 * anomaly))
    tilt = np.radians(23.439 - 0.00000036 * days)
    declination = np.arcsin(np.sin(tilt) * np.sin(ecliptic))
    right_ascension = np.arctan2(np.cos(tilt) * np.sin(ecliptic), np.cos(ecliptic))
    hour_angle = np.radians(280.46061837 + 360.98564736629 * days + lon) - right_ascension
    latitude = np.radians(lat)
    daily_part = np.cos(latitude) * np.cos(declination) * np.cos(hour_angle)
    return np.degrees(np.arcsin(np.sin(latitude) * np.sin(declination) + daily_part))


def is_night(frames: pd.DataFrame) -> pd.Series:
    """The source's ``night`` value; else whether the sun is below civil twilight; else null."""
    elevation_deg = sun_elevation_deg(frames["time"], frames["lat"], frames["lon"])
    # A clock time of unknown zone is taken as local solar time, which is within about an hour of it.
    solar_deg = sun_elevation_deg(frames["time"], frames["lat"], frames["lon"] * 0)
    elevation_deg = elevation_deg.where(frames["utc_offset_min"].notna(), solar_deg)
    is_dark = (elevation_deg < CIVIL_DUSK_DEG).astype("boolean").mask(elevation_deg.isna())
    return frames["night"].fillna(is_dark)
