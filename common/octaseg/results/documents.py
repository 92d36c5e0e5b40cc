"""The files that describe a whole run: the tables, run.json, methods.md and the report."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from ..core.record import Record
from ..io.table_writer import write_table
from ..measure import format_methods_text
from . import layout
from .audit_trail import load_actions
from .database import FORMAT_VERSION
from .files import StagedFiles, write_text
from .grading import AGREEMENT_COLUMNS, AUDIT_TRAIL_COLUMNS, build_audit_rows, compute_grader_agreement
from .methods import CohortDescription, format_methods
from .provenance import get_current_versions
from .repeatability import COLUMN_NAMES, METHODS_TEXT, RepeatabilityTable
from .report.page import render_report
from .scan_result import ScanResult, compute_results_digest
from .sections import load_sections, remove_identifying_sections
from .store import ScanStore
from .summary import Summary
from .table import Column, ResultTable
from .table_update import mark_current

COUNT_NAMES = ("ok", "failed", "flagged", "corrected", "excluded", "accepted", "rejected")


def write_documents(
    store: ScanStore, summary: Summary, records: Sequence[Record], load_result: Callable[[Record], ScanResult]
) -> list[str]:
    """Return a notice for each outdated or removed section.

    All documents are staged before any is replaced, so that a full disk leaves a consistent set.
    """
    settings, analyzer, files = store.settings, store.analyzer, store.files
    table = ResultTable(records, settings.targets, analyzer.columns if analyzer else None)
    run = {
        "format_version": FORMAT_VERSION,
        **settings.run,
        **settings.model_dump(include={"targets", "measure_settings", "versions"}),
        "measured_with_versions": get_current_versions() if analyzer else None,
        "scans": {name: getattr(summary, name) for name in COUNT_NAMES},
    }
    notices = remove_identifying_sections(store.database, files, settings)
    sections = load_sections(store.database)
    results_digest = compute_results_digest(map(load_result, records)) if sections else ""
    cohort = CohortDescription()

    def build_row(record: Record) -> dict[str, Any]:
        cohort.add_result(result := load_result(record))  # in the same pass, because loading a row is the main cost
        return table.build_row(result)

    with files.stage() as staged:
        column_names = [column.column for column in table.columns]
        write_table(map(build_row, records), staged[layout.TABLE], columns=column_names)
        write_table(map(Column._asdict, table.columns), staged[layout.DICTIONARY], columns=Column._fields)
        write_text(staged[layout.RUN], [json.dumps(run, indent=2, ensure_ascii=False), "\n"])
        if analyzer:
            repeatability = RepeatabilityTable(records, load_result, analyzer.columns)
            paragraphs = [format_methods_text(settings.targets, analyzer.settings)]
            if repeatability.rows:
                write_table(repeatability.rows, staged[layout.REPEATABILITY], columns=COLUMN_NAMES)
                paragraphs.append(METHODS_TEXT)
            _stage_review_tables(store, cohort, staged)
            methods = format_methods(settings, summary, cohort, paragraphs)
            write_text(staged[layout.METHODS], ["\n\n".join(["# Methods", *methods]), "\n"])
            results = map(load_result, records)
            page = render_report(
                settings.run["model"], summary, table, repeatability, methods, results, sections, results_digest
            )
            write_text(staged[layout.REPORT], page)
        for section in sections:
            if section.results_digest != results_digest:
                notices.append(f"The study has changed since `{section.command}` ran; run it again.")
                write_text(staged[layout.get_outdated_marker_path(section.name)], [notices[-1], "\n"])
            elif (files.root / (path := layout.get_outdated_marker_path(section.name))).exists():
                files.preserve_if_edited(path)
                files.remove(path)
        for path in {layout.REPEATABILITY, layout.METHODS, layout.REPORT, layout.AGREEMENT} - staged.keys():
            files.preserve(path)  # it would contradict the table
            files.remove(path)
        files.publish(staged, lambda: mark_current(store.database, [layout.TABLE, layout.REPORT]))
    return notices


def _stage_review_tables(store: ScanStore, cohort: CohortDescription, staged: StagedFiles) -> None:
    if store.database.fetch_one("SELECT 1 FROM actions WHERE grader != '' LIMIT 1"):
        rows = build_audit_rows(load_actions(store.database), cohort.names)
        write_table(rows, staged[layout.AUDIT_TRAIL], columns=AUDIT_TRAIL_COLUMNS)
    if agreement_rows := compute_grader_agreement(cohort.reviews.values()):
        write_table(agreement_rows, staged[layout.AGREEMENT], columns=AGREEMENT_COLUMNS)
