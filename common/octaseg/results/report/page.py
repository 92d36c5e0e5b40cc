"""The HTML page. The browser draws its plots from the embedded measurements."""

from collections.abc import Iterable, Iterator, Sequence

from ... import __version__
from .. import layout
from ..repeatability import RepeatabilityTable
from ..scan_result import ScanResult
from ..sections import ReportSection
from ..summary import NO_SCALE_TEXT, Summary
from ..table import ResultTable
from .serialization import serialize_scan, serialize_study
from .web_assets import SHARED_ASSETS, render_page


def render_report(
    model_name: str,
    summary: Summary,
    table: ResultTable,
    repeatability: RepeatabilityTable,
    methods: list[str],
    results: Iterable[ScanResult],
    sections: Sequence[ReportSection] = (),
    results_digest: str = "",
) -> Iterator[str]:
    """The page in chunks, so that only one scan is in memory at a time."""
    scans = (
        serialize_scan(result, table)
        | {
            "url": layout.get_report_file_path(result.record.output_stem, ""),  # add .jpg or .js
            "repeatGroup": repeatability.group_indices.get(result.record.output_stem),
        }
        for result in results
    )
    return render_page(
        SHARED_ASSETS,
        "report",
        model_name=model_name,
        summary=summary,
        notices=[NO_SCALE_TEXT.format(summary.no_scale)] if summary.no_scale else [],
        methods=methods,
        sections=sections,
        results_digest=results_digest,
        layout=layout,
        version=__version__,
        study=serialize_study(table.measurements, repeatability.rows),
        scans=scans,
    )
