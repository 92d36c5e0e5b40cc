"""The run of `octaseg change`, from a study to its files and its section of the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from ...core.errors import UserError
from ...results.files import StagedFiles
from ...results.sections import Figure, Figures, Paragraph, ReportSection
from ...results.study import Study, open_study
from ...statistics.comparison import Row
from ...statistics.visit_pairs import StudyVisits, VisitPair
from ..average.manifest import COUNT_COLUMN
from ..loaded_scan import LoadedScan
from ..options import convert_to_list, select_columns
from ..rows import build_scan_rows
from ..tables import describe_preserved_files, format_label, write_rounded_table
from .figures import PairFigures
from .limits import LimitSelector
from .perfusion import GAIN, LOSS
from .report import METHODS_TEXT, build_pair_table, format_pair_title
from .scan_pair import ScanPair, compare_scans
from .table import COLUMNS, build_change_rows, describe_pair

TABLE_FILE, FIGURE_DIRECTORY = "change.csv", "change"
PATCH_LABELS = {LOSS: "Largest patch of lost perfusion (mm²)", GAIN: "Largest patch of gained perfusion (mm²)"}
MAX_LISTED_REJECTION_COUNT = 10


@dataclass(frozen=True, kw_only=True)
class ChangeResult:
    path: Path  # of change.csv
    rows: list[Row]  # its rows, unrounded; an empty cell is None or absent
    compared_count: int  # of pairs
    rejected_count: int
    text: str  # a summary for the terminal


def run_change(
    output_dir: str | Path,
    *,
    visits: Sequence[str] = (),
    measurements: Sequence[str] = (),
    sources: Sequence[str | Path] = (),
) -> ChangeResult:
    """Compare the visits of each eye of the study in `output_dir`. The arguments are those of `octaseg change`."""
    with open_study(output_dir, sources=list(map(Path, convert_to_list(sources)))) as study:
        columns = select_columns(study, convert_to_list(measurements))
        section = ReportSection(name="change", title="Change between visits", command="octaseg change", blocks=[])
        with study.write_section(section) as staged:
            comparer = _VisitComparer(study, staged, list(columns), convert_to_list(visits))
            pairs = tqdm(comparer.visits.pairs, desc="Comparing visits", unit="pair", disable=None)
            rows_by_pair = [comparer.compare_visits(pair) for pair in pairs]
            rows = [row for pair_rows in rows_by_pair for row in pair_rows]
            write_rounded_table(rows, staged[TABLE_FILE], COLUMNS)
            rejection_messages = [
                f"{format_pair_title(row)}: {row['message']}" for row in rows if "measurement" not in row
            ]
            summary = [_summarize_rows(rows, len(rows_by_pair), len(rejection_messages)), *comparer.limits.descriptions]
            labels = {name: format_label(column) for name, column in columns.items()} | PATCH_LABELS
            section.paths = [TABLE_FILE]
            section.blocks += [
                *(Paragraph(text=text, is_warning=True) for text in comparer.visits.warnings),
                Paragraph(text=" ".join([*summary, METHODS_TEXT])),
                build_pair_table(rows_by_pair, labels),
                Figures(title="Maps and flicker views", figures=comparer.figures, is_collapsed=len(rows_by_pair) > 8),
            ]
    path = study.root / TABLE_FILE
    warnings = [
        f"WARNING: {text}" for text in (*comparer.visits.warnings, *rejection_messages[:MAX_LISTED_REJECTION_COUNT])
    ]
    return ChangeResult(
        path=path,
        rows=rows,
        compared_count=len(rows_by_pair) - len(rejection_messages),
        rejected_count=len(rejection_messages),
        text="\n".join([*summary, *warnings, *describe_preserved_files(study), f"See {path}"]),
    )


class _VisitComparer:
    """Holds one pair of scans in memory at a time, and stages its figures."""

    def __init__(self, study: Study, staged: StagedFiles, measurements: list[str], visit_order: list[str]) -> None:
        self._study, self._staged, self._measurements = study, staged, measurements
        self._rows = build_scan_rows(study)
        self.visits = StudyVisits(self._rows, visit_order)
        if not self.visits.pairs:
            raise UserError("no eye has two visits; give the manifest eye_id and visit, and run octaseg analyze again")
        self.limits = LimitSelector(study, self.visits, measurements)
        self.figures: list[Figure] = []

    def compare_visits(self, visit_pair: VisitPair) -> list[Row]:
        """The rows of the best pair of scans that can be compared, or one row with the reason to refuse."""
        rejection_reason = visit_pair.rejection_reason
        for indices in () if rejection_reason else visit_pair.candidates:
            scans = [LoadedScan(self._study, self._study.scans[index]) for index in indices]
            try:
                pair = compare_scans(*scans)
            except UserError as error:
                rejection_reason = rejection_reason or str(error)
            else:
                return self._build_rows(visit_pair, indices, pair)
        return [
            self._describe_scans(visit_pair, visit_pair.candidates[0]) | {"message": f"refused: {rejection_reason}"}
        ]

    def _describe_scans(self, visit_pair: VisitPair, indices: tuple[int, int]) -> Row:
        return describe_pair(self._rows[indices[0]], self._rows[indices[1]], visit_pair.protocol)

    def _build_rows(self, visit_pair: VisitPair, indices: tuple[int, int], pair: ScanPair) -> list[Row]:
        scanners = self.visits.get_scanners(indices)
        limits = self.limits.select_limits(visit_pair.protocol, scanners)
        cells = self._describe_scans(visit_pair, indices)
        cells |= {"correlation": pair.registration.correlation, "common_fraction": pair.common_fraction}
        cells["map"] = self._write_figures(pair, cells, limits[LOSS].limit.value if LOSS in limits else None)
        notes = [visit_pair.note, "the scanners differ" * (len(scanners) > 1)]
        averaged_counts = {self._rows[index].get_cell(COUNT_COLUMN) or "1" for index in indices}
        notes.append("the images are averages of different numbers of scans" * (len(averaged_counts) > 1))
        notes.append("a sharp-edged ungradable patch was counted as non-perfusion" * pair.has_islands)
        notes.append("the two files seem to be one acquisition" * pair.is_one_acquisition)
        return [
            cells | row | {"message": "; ".join(filter(None, (*notes, row.get("message"))))}
            for row in build_change_rows(pair, self._measurements, limits)
        ]

    def _write_figures(self, pair: ScanPair, cells: Row, limit_mm2: float | None) -> str:
        """Returns the path of the map; empty without one."""
        figures = PairFigures(pair, hide_scans=self._study.settings.hides_scan_images)
        stem, title = f"{FIGURE_DIRECTORY}/{pair.followup.result.record.output_stem}", format_pair_title(cells)
        if map_path := f"{stem}_map.png" if pair.patches else "":
            figures.write_map(self._staged[map_path], limit_mm2)
            self.figures.append(Figure(path=map_path, caption=f"{title}: lost and gained perfusion"))
        baseline_path, followup_path = f"{stem}_baseline.jpg", f"{stem}_followup.jpg"
        figures.write_flicker_images(self._staged[baseline_path], self._staged[followup_path])
        self.figures.append(Figure(path=baseline_path, alternate_path=followup_path, caption=f"{title}: aligned"))
        return map_path


def _summarize_rows(rows: Sequence[Row], pair_count: int, rejected_count: int) -> str:
    verdicts = [row["exceeds_limit"] for row in rows if "exceeds_limit" in row]
    text = f"Pairs of visits: {pair_count - rejected_count} compared, {rejected_count} refused."
    if verdicts:
        text += (
            f" {verdicts.count('true')} of {len(verdicts)} changes exceed their limit; "
            f"up to about {0.05 * len(verdicts):.0f} would by chance."
        )
    return text
