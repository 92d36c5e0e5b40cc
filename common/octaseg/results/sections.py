"""Sections that other commands add to the report. They hold text and paths, never markup."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from . import layout
from .database import Database
from .files import GeneratedFiles
from .settings import StudySettings

# A path within the output directory, with forward slashes.
RelativePath = Annotated[str, Field(pattern=r"^[^/\\:.][^\\:]*$")]


class Paragraph(BaseModel):
    kind: Literal["paragraph"] = "paragraph"
    text: str
    is_warning: bool = False


class Table(BaseModel):
    kind: Literal["table"] = "table"
    title: str = ""
    columns: list[str]
    rows: list[list[str]]  # formatted cells


class Figure(BaseModel):
    """An SVG, PNG or JPEG file. With `alternate_path`, the reader can flicker between the two images."""

    path: RelativePath
    caption: str = ""
    alternate_path: RelativePath | None = None


class Figures(BaseModel):
    kind: Literal["figures"] = "figures"
    title: str = ""
    figures: list[Figure]
    is_collapsed: bool = False  # only the title shows until it is clicked


class ReportSection(BaseModel):
    name: str = Field(pattern=r"^[a-z][a-z0-9_]*$")  # a section replaces the previous one of this name
    title: str
    command: str  # the command that updates the section, such as "octaseg stats"
    blocks: list[Annotated[Paragraph | Table | Figures, Field(discriminator="kind")]]
    paths: list[RelativePath] = []  # files to link to
    # Set by `Study.write_section`.
    staged_paths: list[str] = []
    has_study_ids: bool = False
    hides_scan_images: bool = False
    results_digest: str = ""  # the report marks the section as outdated once this differs


def save_section(database: Database, section: ReportSection) -> None:
    database.execute("REPLACE INTO sections VALUES (?, ?)", [section.name, section.model_dump_json()])


def load_sections(database: Database) -> list[ReportSection]:
    rows = database.execute("SELECT json FROM sections ORDER BY name DESC")
    return [ReportSection.model_validate_json(text) for (text,) in rows]


def remove_identifying_sections(database: Database, files: GeneratedFiles, settings: StudySettings) -> list[str]:
    """Remove the sections that can hold names or pixels which the study now hides, and return a notice for each."""
    notices = []
    for section in load_sections(database):
        if settings.has_study_ids > section.has_study_ids or settings.hides_scan_images > section.hides_scan_images:
            for path in (*section.staged_paths, layout.get_outdated_marker_path(section.name)):
                files.preserve_if_edited(path)
                files.remove(path)
            database.execute("DELETE FROM sections WHERE name = ?", [section.name])
            notices.append(f"Removed the outputs of `{section.command}`, which could identify scans; run it again.")
    if notices:
        database.execute("VACUUM")  # the pages of an index keep copies of deleted keys
    return notices
