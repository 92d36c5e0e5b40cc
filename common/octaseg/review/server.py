"""The server's socket and life cycle."""

import socket
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import uvicorn
from pydantic import TypeAdapter, ValidationError

from ..core.errors import UserError
from .application import create_application
from .changes import GraderName
from .security import HOST, Access
from .views import StudyViews
from .workspace import Workspace

# A browser keeps unsent changes per port, so a restarted server should get its previous one.
DEFAULT_PORTS = (*range(8765, 8775), 0)


class ReviewServer:
    """Listens from its creation. Port 0 is any free port."""

    def __init__(
        self,
        output_directory: Path,
        *,
        port: int | None = None,
        grader: str | None = None,
        is_masked: bool = False,
        show_scan_images: bool = False,
        sources: Sequence[Path] = (),
    ) -> None:
        try:
            grader = TypeAdapter(GraderName | None).validate_python(grader)
        except ValidationError:
            raise UserError("--grader must have 1 to 80 characters") from None
        with ExitStack() as stack:
            self._listener = stack.enter_context(_open_socket(port))
            self.views = StudyViews(Workspace(output_directory, sources=sources), is_masked, show_scan_images)
            with self.views.workspace.lock():
                self.views.encode_study("")  # fills the cache
            self.views.workspace.study.sources.list_locations()
            stack.pop_all()
        self.access = Access(self._listener.getsockname()[1])
        application = create_application(self.views, self.access, grader=grader)
        self._server = uvicorn.Server(
            uvicorn.Config(
                application, log_config=None, access_log=False, lifespan="off", ws="none", proxy_headers=False
            )
        )

    def run(self) -> None:
        """Serve until `stop` or an interrupt, and then write the report."""
        with self._listener, suppress(KeyboardInterrupt):
            self._server.run([self._listener])
        try:
            self.views.workspace.close()
        except UserError as error:
            raise UserError(f"every action is saved, but octaseg measure must update the report: {error}") from None

    def stop(self) -> None:
        self._server.should_exit = True


def _open_socket(port: int | None) -> socket.socket:
    if port is not None and not 0 <= port <= 65535:
        raise UserError(f"--port is {port}; expected 0 to 65535")
    for candidate in DEFAULT_PORTS if port is None else (port,):
        with suppress(OSError):
            listener = socket.create_server((HOST, candidate))
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # inherited; avoids a 40 ms delayed ACK
            return listener
    raise UserError(f"cannot listen on port {port}; choose another with --port")
