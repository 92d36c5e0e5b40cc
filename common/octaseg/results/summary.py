"""The outcome of a run."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from ..measure import MeasureSettings
from . import layout
from .settings import StudySettings

MAX_LISTED_FAILURES, MAX_LISTED_PATHS = 3, 8
NO_SCALE_TEXT = "No field size for {} of the scans, so only their area densities are measured: give fov_mm."


@dataclass(frozen=True, kw_only=True)
class Summary:
    output_dir: Path
    ok: int
    failures: list[tuple[str, str]]  # name, reason
    reused: int  # ok scans that a previous run segmented
    flagged: int  # ok scans with a quality flag
    corrected: int  # ok scans with a corrected mask
    no_scale: int  # ok scans with no field size
    unlisted: int  # stored scans that this run does not list
    has_report: bool
    simulated: bool
    excluded: int = 0  # ok scans that the manifest excludes; `flagged` and `no_scale` omit them
    accepted: int = 0
    rejected: int = 0  # `flagged` and `no_scale` omit these too
    notices: list[str] = field(default_factory=list)  # for the console only, because they can name a directory
    preserved_paths: list[str] = field(default_factory=list)  # copies of the files that this run replaced

    @property
    def failed(self) -> int:
        return len(self.failures)

    @property
    def text(self) -> str:
        counts = {
            "kept from an earlier run": self.reused,
            "with a corrected mask": self.corrected,
            "flagged for quality": self.flagged,
            "excluded by the manifest": self.excluded,
            "accepted in review": self.accepted,
            "rejected in review": self.rejected,
        }
        details = ", ".join(f"{count} {label}" for label, count in counts.items() if count)
        noun = "simulated scans" if self.simulated else "scans"
        lines = [f"{self.ok} of {self.ok + self.failed} {noun} done" + (f" ({details})." if details else ".")]
        if self.failed:
            lines.append(f"{self.failed} failed; the table's message column has every reason.")
            lines += [f"  {name}: {reason}" for name, reason in self.failures[:MAX_LISTED_FAILURES]]
        if self.no_scale and self.has_report:
            lines.append(NO_SCALE_TEXT.format(self.no_scale))
        if self.unlisted:
            lines.append(f"No longer listed: {self.unlisted} from an earlier run. Their masks stay in the directory.")
        lines += self.notices
        if self.preserved_paths:
            lines.append(
                f"Saved {len(self.preserved_paths)} edited or outdated files in "
                f"{self.output_dir / layout.PRESERVED_FILES} before replacing them:"
            )
            lines += [f"  {path}" for path in sorted(self.preserved_paths, key=_get_depth)[:MAX_LISTED_PATHS]]
        lines.append(f"Table:  {self.output_dir / layout.TABLE}")
        if self.has_report:
            lines.append(f"Report: {self.output_dir / layout.REPORT}")
        return "\n".join(lines)


def _get_depth(path: str) -> int:
    return path.count("/")


def describe_kept_settings(requested: StudySettings, settings: StudySettings) -> list[str]:
    """A notice of the study's settings that differ from those that the command alone would have used."""
    requested_values, values = (
        {
            "fov_mm": each.default_fov_mm,
            "save_probabilities": each.save_probabilities,
            "masks_only": each.measure_settings is None,
            "show_scan_images": each.show_scan_images,
            **(each.measure_settings or asdict(MeasureSettings())),
        }
        for each in (requested, settings)
    )
    kept = [f"{name} = {value}" for name, value in values.items() if value != requested_values[name]]
    return [f"Kept the study's settings: {', '.join(kept)}."] if kept else []
