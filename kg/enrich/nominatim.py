"""Reverse geocoding on a Nominatim server that the user names, within the public server's usage policy."""

import ipaddress
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec
import pandas as pd

from kg.enrich.surroundings import Surroundings
from scenedata.errors import UserError
from scenedata.options import option
from scenedata.report import log, progress

POLICY = "https://operations.osmfoundation.org/policies/nominatim/"
_PUBLIC_DOMAINS = (".openstreetmap.org", ".osm.org")
_PUBLIC_DELAY_S = 1.0
_PUBLIC_MAX_POINTS = 86_400  # a day's worth: the policy holds longer jobs to four requests a minute
_SNAP_DECIMALS = 4  # of a degree: 11 m or less
_STREET_ZOOM = 17  # at 18 the answer is the nearest shop or house, which may be on another street
_TIMEOUT_S = 30
_RETRIES = 2
RETRY_WAIT_S = 5.0
NO_ADDRESS = "{}"
"""The reply that is kept for a point where the server knows no address."""
_CACHE_SCHEMA = "CREATE TABLE IF NOT EXISTS replies (server, point, reply, PRIMARY KEY (server, point))"
_NOT_NOMINATIM = "did not answer as Nominatim does: the URL may be wrong, or access blocked"


class Reply(msgspec.Struct):
    """The fields of a Nominatim reply that are used. All are optional."""

    address: dict[str, str | int | None] = {}
    licence: str | None = None
    osm_type: str | None = None
    osm_id: int | None = None
    key: str | None = msgspec.field(name="class", default=None)
    category: str | None = None
    type: str | None = None


def decode(reply: str) -> Reply:
    """Read a kept reply. Older servers write numbers as text."""
    return msgspec.json.decode(reply, type=Reply, strict=False)


@dataclass(frozen=True)
class NominatimServer:
    """A Nominatim server, and how to ask it. Build it with :meth:`of`."""

    url: str
    user_agent: str
    delay_s: float
    is_public: bool

    @classmethod
    def of(cls, url: str, user_agent: str | None, delay_s: float | None = None) -> "NominatimServer":
        """Check the user's choices. Requests are a second apart, unless the server's address is private."""
        nominatim, agent, delay = option("nominatim"), option("user_agent"), option("delay_s")
        try:
            parts = urlsplit(url.strip())
            host, _ = (parts.hostname or "").rstrip("."), parts.port  # reading the port checks it
        except ValueError as error:
            raise UserError(f"{url!r}, given as {nominatim}, is not a URL: {error}.") from None
        if parts.scheme not in ("http", "https") or not host or parts.query or parts.username:
            raise UserError(f"{nominatim} takes a URL with no query or login: http://HOST[:PORT][/PATH].")
        user_agent = (user_agent or "").strip()
        if not (user_agent and user_agent.isascii() and user_agent.isprintable()):
            raise UserError(f"Give {agent}, in plain ASCII, to name your application. See {POLICY}")
        if user_agent.lower().startswith(("geopy", "python-")):
            raise UserError(f"{agent} must name your own application, not a library. See {POLICY}")
        is_public = f".{host}".endswith(_PUBLIC_DOMAINS)
        if delay_s is None:
            delay_s = 0.0 if _is_private(host) else _PUBLIC_DELAY_S
        if not 0 <= delay_s <= 3600:
            raise UserError(f"{delay} must be between 0 and 3600 seconds, not {delay_s:g}.")
        if is_public and delay_s < _PUBLIC_DELAY_S:
            raise UserError(
                f"The public server allows one request a second, so {delay} is 1 or more. See {POLICY}"
            )
        path = parts.path.rstrip("/").removesuffix(".php").removesuffix("/reverse")
        return cls(f"{parts.scheme}://{parts.netloc.lower()}{path}", user_agent, delay_s, is_public)


def snapped(positions: pd.DataFrame) -> pd.Series:
    """Each position as ``lat,lon``, rounded so that neighbouring frames share one request."""
    lat, lon = (
        (positions[axis].round(_SNAP_DECIMALS) + 0.0).map(f"{{:.{_SNAP_DECIMALS}f}}".format).astype("str")
        for axis in ("lat", "lon")
    )
    return (lat + "," + lon).rename("point")


def geocode(server: NominatimServer, points: list[str], cache_path: Path) -> pd.DataFrame:
    """``point`` and its ``reply`` as JSON. Each is cached as it arrives, so a stopped run can go on."""
    try:
        with closing(sqlite3.connect(cache_path, isolation_level=None, timeout=_TIMEOUT_S)) as cache:
            cache.execute("PRAGMA synchronous = OFF")  # still safe against a killed process
            cache.execute(_CACHE_SCHEMA)
            replies = dict(cache.execute("SELECT point, reply FROM replies WHERE server = ?", [server.url]))
            missing = [point for point in points if point not in replies]
            cached = len(points) - len(missing)
            log.info("%s distinct points, %s of them cached.", f"{len(points):,}", f"{cached:,}")
            if server.is_public and missing:
                _announce_public(len(missing))
            ask = _client(server)
            with progress(f"Asking {server.url}", len(missing)) as advance:
                for point in missing:
                    reply = replies[point] = ask(point)
                    cache.execute("REPLACE INTO replies VALUES (?, ?, ?)", [server.url, point, reply])
                    advance(1)
    except sqlite3.Error as error:
        raise UserError(f"Cannot use {cache_path} as the cache of replies: {error}.") from None
    return pd.DataFrame({"point": points, "reply": [replies[point] for point in points]}, dtype="str")


def roads_in(replies: pd.Series) -> Surroundings:
    """The roads that ``replies``, indexed by frame row, name. Their cost is infinite, so an extract's win."""
    found = []
    for text in replies.unique():
        reply = decode(text)
        is_road = (reply.key or reply.category, reply.osm_type) == ("highway", "way")
        if is_road and reply.osm_id and reply.type:
            found.append((text, f"way/{reply.osm_id}", "highway", reply.type))
    ways = pd.DataFrame(found, columns=["reply", "element", "key", "value"], dtype="str")
    roads = replies.reset_index().merge(ways)
    return Surroundings.of(roads=roads.assign(cost_m=float("inf")), tags=ways.drop_duplicates("element"))


def _is_private(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_private
    return host == "localhost"


def _announce_public(points: int) -> None:
    if points > _PUBLIC_MAX_POINTS:
        raise UserError(
            f"{points:,} points would keep the public server busy for over a day, which its policy forbids "
            f"at this rate. Use {option('osm')} with an extract, or a server of your own. See {POLICY}"
        )
    log.warning(
        "Sending %s positions to the public server, one a second. Its policy discourages bulk work, and "
        "forbids confidential data and vehicle tracking: %s",
        f"{points:,}",
        POLICY,
    )


def _client(server: NominatimServer) -> Callable[[str], str]:
    """A rate-limited function from a point to its reply as JSON. It retries, then raises a UserError."""
    from geopy import exc
    from geopy.adapters import URLLibAdapter
    from geopy.extra.rate_limiter import RateLimiter
    from geopy.geocoders import Nominatim

    scheme, _, domain = server.url.partition("://")
    try:
        # geopy's default adapter repeats a refused request by itself, beneath the limiter.
        geocoder = Nominatim(
            domain=domain,
            scheme=scheme,
            user_agent=server.user_agent,
            timeout=_TIMEOUT_S,
            adapter_factory=URLLibAdapter,
        )
    except exc.ConfigurationError:
        raise UserError(f"{option('user_agent')} must name your own application. See {POLICY}") from None

    def stopped(cause: str) -> UserError:
        return UserError(
            f"{server.url} {cause}. The store is unchanged, and the replies so far are cached: "
            "the same command goes on from here."
        )

    def request(point: str) -> str:
        try:
            place = geocoder.reverse(point, zoom=_STREET_ZOOM)
            raw: Any = None if place is None else place.raw
            text = NO_ADDRESS if raw is None else msgspec.json.encode(raw).decode()
            if raw is not None and not decode(text).address:
                raise ValueError("no address")
        except exc.GeocoderParseError:
            raise stopped(_NOT_NOMINATIM) from None
        except exc.GeocoderServiceError as error:
            status = getattr(error.__cause__, "status_code", None)
            if status in (401, 403, 429):
                raise stopped(f"refused the request (HTTP {status}); see its usage policy") from None
            if isinstance(error, exc.GeocoderQueryError) or (status or 500) < 500:
                raise stopped(f"rejected the request for {point} ({str(error)[:200]!r})") from None
            raise
        except (AttributeError, TypeError, ValueError):  # JSON of another shape
            raise stopped(_NOT_NOMINATIM) from None
        return text

    limited = RateLimiter(
        request,
        min_delay_seconds=server.delay_s,
        max_retries=_RETRIES,
        error_wait_seconds=max(RETRY_WAIT_S, server.delay_s),
        swallow_exceptions=False,
    )

    def ask(point: str) -> str:
        try:
            return limited(point)
        except exc.GeocoderServiceError as error:
            raise stopped(f"failed {_RETRIES + 1} times in a row ({str(error)[:200]!r})") from None

    return ask
