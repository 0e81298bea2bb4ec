"""The processes of `ulmc serve`. Workers answer on one socket, and their parent learns.

Learning holds the GIL for long stretches, so it has a process to itself.
"""

import asyncio
import ipaddress
import logging
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

import uvicorn
from uvicorn.server import HANDLED_SIGNALS

from ulmc.serving.database import Database
from ulmc.serving.service import Service

logger = logging.getLogger("ulmc")

_PAUSE = 0.2  # seconds between checks of the workers
# Seconds for open requests to finish at shutdown. No request waits so long for the database.
_GRACE = 20


def listen(host: str, port: int) -> socket.socket:
    """Return a listening socket. Any address but loopback needs a token."""
    try:
        found = socket.getaddrinfo(host or "0.0.0.0", port, type=socket.SOCK_STREAM)
        family, *_, address = found[0]
        if not (ipaddress.ip_address(address[0]).is_loopback or _token()):
            raise ValueError(
                f"other machines could call a server on {host or 'every address'}: set ULMC_TOKEN "
                "to a long secret, which callers send as `Authorization: Bearer TOKEN`"
            )
        listener = socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        raise OSError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    # Connections inherit this. Without it, an answer's body would wait 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(
    url: str,
    service: Service,
    listener: socket.socket,
    workers: int,
    every: float,
    ready: Callable[[], object],
) -> None:
    """Serve until SIGTERM or Ctrl-C, and then finish the open requests.

    The learner pauses for `every` seconds between runs. `ready` is called once a worker is up.
    """
    stop = threading.Event()
    signals: list[int] = []
    for number in HANDLED_SIGNALS:
        signal.signal(number, lambda number, _: signals.append(number))
    learner = threading.Thread(target=_learn, args=(service, every, stop), name="ulmc learner")
    context = multiprocessing.get_context("spawn")
    ready_reader, ready_writer = context.Pipe(duplex=False)
    # Workers stop when this pipe closes, as it also does if this process is killed.
    lifeline, lifeline_writer = context.Pipe(duplex=False)

    def start(*pipe: Connection) -> BaseProcess:
        arguments = url, listener, lifeline, *pipe
        process = context.Process(target=_work, args=arguments, name="ulmc worker")
        process.start()
        return process

    with tempfile.TemporaryDirectory(prefix="ulmc-metrics-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        processes = [start(ready_writer) for _ in range(workers)]
        learner.start()
        try:
            while not ready_reader.poll(_PAUSE):
                if not all(process.is_alive() for process in processes):
                    raise OSError("a worker could not start")
            ready()
            while not signals:
                time.sleep(_PAUSE)
                for index, process in enumerate(processes):
                    if not process.is_alive() and not signals:
                        logger.warning("warning: a worker has ended: starting another")
                        processes[index] = start()
        finally:
            stop.set()
            listener.close()
            lifeline_writer.close()
            deadline = time.monotonic() + _GRACE + 1
            for process in processes:
                process.join(max(deadline - time.monotonic(), 0))
                process.kill()  # in case it is still starting
            learner.join()


def _token() -> str | None:
    return os.environ.get("ULMC_TOKEN", "").strip() or None


def _learn(service: Service, every: float, stop: threading.Event) -> None:
    while not stop.is_set():
        try:
            service.learn()
        except Exception as error:  # decisions go on, and `status` shows that they are overdue
            logger.warning(f"warning: could not learn: {error}")
        stop.wait(every)


def _work(
    url: str, listener: socket.socket, lifeline: Connection, ready_writer: Connection | None = None
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C.
    from ulmc.serving.connections import KEEP_ALIVE, HttpConnection, HttpServer
    from ulmc.serving.web import make_app

    logging.basicConfig(format="ulmc: %(message)s")
    # While a large policy loads, a request waits this long each time that it needs the GIL.
    sys.setswitchinterval(0.0005)
    try:
        service = Service(url)
    except ConnectionError as error:
        sys.exit(f"ulmc: error: {error}")
    with service, closing(Database(url)) as observer:
        config = uvicorn.Config(
            make_app(service, observer, _token()),
            interface="asgi3",
            http=HttpConnection,
            timeout_keep_alive=KEEP_ALIVE,
            lifespan="off",
            ws="none",
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            timeout_graceful_shutdown=_GRACE,
        )
        server = HttpServer(config)
        threading.Thread(target=_stop_with_parent, args=(server, lifeline), daemon=True).start()
        threading.Thread(target=_keep_current, args=(server, service), daemon=True).start()
        if ready_writer is not None:
            ready_writer.send(True)
        # With Windows' default loop, only one process could ever use the socket.
        with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
            runner.run(server.serve([listener]))


def _stop_with_parent(server: uvicorn.Server, lifeline: Connection) -> None:
    wait([lifeline])
    server.should_exit = True


def _keep_current(server: uvicorn.Server, service: Service) -> None:
    """Keep an idle worker's policy up to date."""
    while not server.should_exit:
        with suppress(ConnectionError, ValueError):  # The database is down, or the service closed.
            service._follower.poll()
        time.sleep(_PAUSE)
