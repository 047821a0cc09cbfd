"""The SPARQL endpoint, the prediction service and the explorer, in one process."""

import gc
import socket
from typing import cast

import uvicorn
from fastapi import FastAPI

from kg.search.scope import report_unindexed
from kg.store.manifest import Manifest, read_manifest
from scenedata.errors import UserError
from scenedata.options import option
from scenedata.report import log
from scenekg.api.stores import HasStore
from scenekg.server.app import build_app
from scenekg.server.settings import Settings

__all__ = ["Settings", "build_app"]

_MAX_HEADER_BYTES = 256_000
_SHUTDOWN_S = 5


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        cast(FastAPI, self.config.app).state.site.pool.stop()
        await super().shutdown(sockets)


def serve(graph: HasStore, settings: Settings) -> None:
    """Serve a store until the process is interrupted."""
    app = build_app(graph, settings)
    with _listen(settings.host, settings.port) as listener:
        host = socket.gethostname() if settings.host in ("0.0.0.0", "::") else settings.host
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        log.info("Serving %s. Stop with Ctrl-C.", graph.store.path)
        log.info("  Explorer  %s/\n  SPARQL    %s/sparql\n  API docs  %s/docs", address, address, address)
        report_unindexed(read_manifest(graph.store.path) or Manifest())
        config = uvicorn.Config(
            app,
            http="h11",  # the one parser that limits a request's headers
            h11_max_incomplete_event_size=_MAX_HEADER_BYTES,
            ws="none",
            log_level="warning",
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=_SHUTDOWN_S,
        )
        gc.freeze()  # a full collection of the imported modules would stall a request
        _Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        raise UserError(
            f"Cannot listen on {host}, port {port}: {error}. Try another {option('port')}."
        ) from None
    # Inherited by each connection; without it a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
