"""The HTTP interface. No request names a file: a scan is addressed by its id."""

import json
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Depends, FastAPI, Header, HTTPException, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, Response

from ..core.errors import UserError
from ..io.table_writer import write_table
from ..results import layout
from ..results.database import StorageError
from ..results.files import compute_value_digest
from ..results.grading import AUDIT_TRAIL_COLUMNS
from ..results.report.web_assets import render_page
from .changes import ChangeRequest, ConflictError, apply_change
from .label_export import export_labels
from .security import Access, AccessMiddleware, build_content_security_policy
from .views import MASKED_FAILURE, StudyViews

MAX_LISTED_ACTION_COUNT = 200


def create_application(views: StudyViews, access: Access, *, grader: str | None = None) -> FastAPI:
    """With `grader`, every request is that grader's. Otherwise the page asks for a name."""
    workspace = views.workspace
    study_key = compute_value_digest([str(workspace.root.resolve()), views.is_masked])[:16]

    def validate_study_key(x_study: Annotated[str, Header()] = study_key) -> None:
        if x_study != study_key:  # a tab from a previous launch on this port
            raise HTTPException(503, "this address now serves another study, or differs in --masked")

    def validate_unmasked() -> None:
        if views.is_masked:
            raise HTTPException(403, "not available in masked grading")

    @contextmanager
    def lock_scan(scan_id: str) -> Iterator[int]:
        with workspace.lock():
            if (index := workspace.row_indices.get(scan_id)) is None:
                raise HTTPException(404, "this scan is no longer in the study; reload the page")
            yield index

    # FastAPI otherwise reports requests and errors to any OpenTelemetry provider that the environment configures.
    telemetry: Any = dict.fromkeys(("tracing", "metrics", "logs", "operation_spans", "auto_configure"), False)
    application = FastAPI(openapi_url=None, telemetry=telemetry, dependencies=[Depends(validate_study_key)])
    application.add_middleware(AccessMiddleware, access=access)
    _add_error_handlers(application, is_masked=views.is_masked)
    application.include_router(_create_coordinator_routes(views), dependencies=[Depends(validate_unmasked)])
    fixed_grader = grader

    @application.get("/")
    def get_page() -> Response:
        nonce = secrets.token_urlsafe(16)
        launch = {"studyKey": study_key, "grader": fixed_grader, "isMasked": views.is_masked}
        page = "".join(render_page(files(__package__) / "assets", "review", nonce=nonce, launch=launch))
        return HTMLResponse(page, headers={"Content-Security-Policy": build_content_security_policy(nonce)})

    @application.get("/api/study")
    def get_study(grader: str = "") -> Response:
        with workspace.lock():
            return Response(views.encode_study(fixed_grader or grader), media_type="application/json")

    @application.get("/api/changes")
    def list_changes(revision: Annotated[int, Query(ge=0, lt=2**63)], grader: str = "") -> Response:
        with workspace.lock(is_urgent=False):
            return _encode_json(views.build_changes(revision, fixed_grader or grader))

    @application.get("/api/scans/{scan_id}")
    def get_scan(scan_id: str, grader: str = "") -> Response:
        with lock_scan(scan_id) as index:
            workspace.refresh_rows([index])
            workspace.publish_changes()
            return _encode_json(views.build_detail(index, fixed_grader or grader))

    @application.get("/api/scans/{scan_id}/image")
    def get_image(scan_id: str) -> Response:
        with lock_scan(scan_id) as index:
            study = workspace.study
        image = views.build_image(study, study.scans[index])
        return Response(image.content, media_type=image.media_type, headers={"X-Notice": quote(image.notice)})

    @application.post("/api/actions")
    def post_action(request: ChangeRequest) -> Response:
        if fixed_grader not in (None, request.grader):
            raise HTTPException(403, "this server was started for another grader")
        with lock_scan(request.scan_id) as index:
            workspace.refresh_rows([index])
            row, scan = workspace.study.rows[index], workspace.study.scans[index]
            digest, conflict = workspace.get_scan_digest(index), ""
            try:
                apply_change(workspace.study.store, row.record, digest, scan.state, request, is_masked=views.is_masked)
            except ConflictError as error:
                conflict = str(error)
            warning = workspace.publish_changes()
            content = {"conflict": conflict, "warning": warning, "detail": views.build_detail(index, request.grader)}
            return _encode_json(content, 409 if conflict else 200)

    return application


def _create_coordinator_routes(views: StudyViews) -> APIRouter:
    """The routes that disclose names, measurements or other graders' decisions."""
    router, workspace = APIRouter(prefix="/api"), views.workspace

    @router.get("/summary")
    def get_summary() -> Response:
        with workspace.lock():
            actions = views.build_audit_trail()
            latest_actions = actions[::-1][:MAX_LISTED_ACTION_COUNT]
            return _encode_json(
                {"agreement": views.build_agreement(), "actionCount": len(actions), "actions": latest_actions}
            )

    @router.post("/show_scan_images")
    def show_scan_images() -> Response:
        views.show_scan_images = True
        return _encode_json({})

    @router.get(f"/{layout.TABLE}")
    def download_table() -> Response:
        with workspace.lock():
            workspace.publish_changes()
            return Response((workspace.root / layout.TABLE).read_bytes(), media_type="text/csv")

    @router.get(f"/{layout.AUDIT_TRAIL}")
    def download_audit_trail() -> Response:
        with workspace.lock(), tempfile.TemporaryDirectory() as directory:
            write_table(views.build_audit_trail(), path := Path(directory, "table.csv"), columns=AUDIT_TRAIL_COLUMNS)
            return Response(path.read_bytes(), media_type="text/csv")

    @router.get("/labels.zip")
    def download_labels() -> Response:
        if views.hides_scan_images:
            raise UserError("the export contains the scans, which are hidden; show them first")
        with workspace.lock(), tempfile.TemporaryDirectory() as directory:
            export = export_labels(workspace.study, Path(directory, "labels"))
            content = Path(shutil.make_archive(f"{directory}/labels", "zip", f"{directory}/labels")).read_bytes()
        return Response(content, media_type="application/zip", headers={"X-Notice": quote(export.text)})

    return router


def _add_error_handlers(application: FastAPI, *, is_masked: bool) -> None:
    @application.exception_handler(UserError)
    def handle_user_error(request: Request, error: UserError) -> Response:
        """503 tells the page to keep the request and repeat it."""
        if isinstance(error, StorageError):
            return _encode_json(
                {"detail": "the study is in use or cannot be written" if is_masked else str(error)}, 503
            )
        return _encode_json(
            {"detail": MASKED_FAILURE if is_masked and f"{layout.MASKS}/" in str(error) else str(error)}, 422
        )

    @application.exception_handler(RequestValidationError)
    def handle_invalid_request(request: Request, error: RequestValidationError) -> Response:
        details = error.errors()[0]
        return _encode_json({"detail": f"{'.'.join(map(str, details['loc']))}: {details['msg']}"}, 422)


def _encode_json(content: Any, status_code: int = 200) -> Response:
    """As ASCII, because a file name can contain surrogates."""
    return Response(json.dumps(content, separators=(",", ":")), status_code, media_type="application/json")
