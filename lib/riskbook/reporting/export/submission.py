"""Render the files of submission/, and manuscript.docx, which has the manuscript and the supplement in one file."""

from pathlib import Path

from riskbook.reporting.export.checklist_document import write_checklist
from riskbook.reporting.export.journal_figures import encode_tiff
from riskbook.reporting.export.manuscript import ManuscriptWriter
from riskbook.reporting.export.manuscript_layout import ManuscriptLayout
from riskbook.reporting.export.word_document import WordDocument
from riskbook.runner.run_directory import (
    COMBINED_MANUSCRIPT,
    SUBMISSION_CHECKLIST,
    SUBMISSION_FIGURES,
    SUBMISSION_MANUSCRIPT,
    SUBMISSION_SUPPLEMENT,
)
from riskbook.runner.subjects import Subject


def render_submission(
    study: Subject, layout: ManuscriptLayout, notices: list[str], figure_directory: Path
) -> dict[str, bytes]:
    """Return the content of each file, by its path relative to the run directory."""
    files, footer = {}, "Simulated data · " if study.simulated else ""
    manuscript = WordDocument(study.title, notices, footer, is_review_format=True)
    writer = ManuscriptWriter(manuscript, layout, study.reporting, figure_directory)
    writer.write_manuscript()
    files[SUBMISSION_MANUSCRIPT] = manuscript.encode_docx()
    if layout.supplementary_items or layout.appendix:
        manuscript.start_page()
        manuscript.add_heading("Supplement")
        writer.write_supplement()
        supplement = WordDocument(study.title, notices, footer)
        supplement.add_heading("Supplement")
        ManuscriptWriter(supplement, layout, study.reporting, figure_directory).write_supplement()
        files[SUBMISSION_SUPPLEMENT] = supplement.encode_docx()
    files[COMBINED_MANUSCRIPT] = manuscript.encode_docx()
    write_checklist(checklist := WordDocument(study.title, notices, footer), layout, study.reporting)
    files[SUBMISSION_CHECKLIST] = checklist.encode_docx()
    figures = [item for item in layout.main_items if item.kind == "figure"]
    for name, figure in zip(SUBMISSION_FIGURES, figures, strict=False):
        files[name] = encode_tiff(figure_directory / f"{figure.metadata['name']}.png")
    return files
