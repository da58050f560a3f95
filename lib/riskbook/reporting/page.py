"""Displaying findings, and numbering, captioning and saving tables and figures."""

import base64
import html
import inspect
import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from riskbook.display_names import DISPLAY_NAMES
from riskbook.files import write_file_atomically
from riskbook.placeholders import highlight_placeholders
from riskbook.plotting.style import mark_simulated
from riskbook.reporting.export.csv_files import encode_csv
from riskbook.reporting.findings import Finding
from riskbook.reporting.fonts import apply_fallback_fonts
from riskbook.reporting.formatting import render_html_table
from riskbook.reporting.statements import Statements, Text, convert_to_sentences
from riskbook.reporting.table_layouts import TABLE_LAYOUTS
from riskbook.runner.notebook import NOTICES

DPI = 300
NO_FONT = "Some characters in the figure show as boxes, because no installed font has them."
# Keeps JupyterLab from typesetting a user's `$x$`.
NO_MATH_CLASSES = "tex2jax_ignore mathjax_ignore"
# A callback that receives a notebook output's data and metadata.
DisplayCallback = Callable[[dict[str, Any], dict[str, Any]], None]


def _close_pyplot_figure(figure: Figure) -> None:
    """Unregister `figure` from pyplot, whose inline backend would display it again when the cell ends."""
    if figure.canvas.manager is not None:
        from matplotlib import pyplot

        pyplot.close(figure)


def _is_clipped(figure: Figure) -> bool:
    """Return True if an artist of the drawn `figure` extends beyond its canvas."""
    content = figure.get_tightbbox()
    return bool(min(content.min) < 0 or (content.max > figure.get_size_inches()).any())


class Page:
    """Saves files under `root` and numbers them from `prefix`. If `show` is None, nothing is displayed or drawn."""

    def __init__(self, root: Path, prefix: str, simulated: bool, svg: bool, show: DisplayCallback | None) -> None:
        self.root, self.prefix, self.simulated, self.svg, self.show = root, prefix, simulated, svg, show
        self.stated = Statements()
        self._numbered: dict[str, list[str]] = {"Table": [], "Figure": []}
        self.saved_files: set[str] = set()  # relative to `root`; the runner publishes no other file

    def _resolve_name(self, method: str, name: str) -> str:
        """Return the name under which `method` saves its output. A subclass renames it to avoid a conflict."""
        return name

    def _get_origin(self, method: str, name: str = "") -> dict[str, str]:
        """Return the metadata that marks the output of `method` as a user's own. Only a subclass has any."""
        return {}

    def _save_file(self, relative_path: str, content: bytes) -> None:
        write_file_atomically(self.root / relative_path, content)
        self.saved_files.add(relative_path)

    def name(self, **display_names: str) -> None:
        """Register display names for the chapter's identifiers, for use in tables, figures and sentences."""
        DISPLAY_NAMES.update(display_names)

    def state(self, key: str, *sentences: Text) -> None:
        """Record `sentences` under `key` without displaying them."""
        self.stated.add(key, sentences)

    def notice(self, sentence: str) -> None:
        """Record `sentence` for the runner to print on the console."""
        self.state(NOTICES, sentence)

    def say(self, *sentences: Text, lead: str = "", key: str = "", kind: str = "finding") -> None:
        """Display `sentences` as escaped plain text. If `key` is given, also record them under it."""
        if key:
            self.state(key, *sentences)
        bold = f"<b>{html.escape(lead)}.</b> " if lead else ""
        if text := " ".join(map(str, convert_to_sentences(sentences))):
            markup = f'<p class="{kind} {NO_MATH_CLASSES}">{bold}{html.escape(text)}</p>'
            origin = {} if kind == "notice" else self._get_origin("say")
            self._show_output(markup, text, kind, lead=lead, key=key, **origin)

    def report_finding(self, *findings: Text, key: str = "") -> None:
        """Display `findings` as one paragraph, and record a summary of each limitation under the key "cautions".

        Parameters
        ----------
        *findings : Finding or str
            The results of `assess_` functions, and any plain sentences between them.
        key : str, optional
            The key to record the full text under.
        """
        self.say(*findings, key=key)
        self.state("cautions", *(item.brief for item in findings if isinstance(item, Finding) and item.is_limitation))

    def source(self, *definitions: Any) -> None:
        """Display the source code of `definitions`, each a function, a class or a string of code."""
        code = "\n\n".join(
            definition if isinstance(definition, str) else inspect.cleandoc("\n" + inspect.getsource(definition))
            for definition in definitions
        )
        if self.show:  # as Markdown, which JupyterLab colours to suit its theme
            self.show(
                {"text/markdown": f"```python\n{code}\n```", "text/plain": code}, {"riskbook": {"kind": "source"}}
            )

    def table(
        self,
        name: str,
        frame: pd.DataFrame,
        caption: str,
        shown: pd.DataFrame | None = None,
        links: Sequence[str] = (),
        linked: int = -1,
        layout: str = "default",
    ) -> None:
        """Save `frame` as CSV and show it, or `shown` in its place. A table with no rows is skipped.

        A named index becomes a column, and an unnamed one is dropped.
        `links` has a URL for each cell of the `linked` column. Without `shown`, `frame` is formatted by `layout`, which
        is a key of `TABLE_LAYOUTS`.
        """
        name = self._resolve_name("table", name)
        self.state(key := f"table {name}")
        if frame.empty:
            return
        if index_names := [level for level in frame.index.names if level and level not in frame]:
            frame = frame.reset_index(index_names)
        self._save_file(f"tables/{name}.csv", encode_csv(frame))
        shown = TABLE_LAYOUTS[layout](frame) if shown is None else shown
        label, caption = self._build_caption("Table", name, caption)
        heading = f"<figcaption><b>{label}.</b> {html.escape(caption)}</figcaption>"
        body = render_html_table(shown, links, linked)
        markup = f'<figure class="table {NO_MATH_CLASSES}" id="table-{name}">{heading}{body}</figure>'
        # The manuscript and the workbook are built from this metadata.
        content = {
            part: table.to_json(orient="split", index=False, double_precision=15)
            for part, table in {"saved": frame, "shown": shown.astype(str)}.items()
        }
        content |= self._get_origin("table", name)
        self._show_output(
            markup, f"{label}. {caption}", "table", key=key, name=name, label=label, caption=caption, **content
        )

    def figure(self, name: str, figure: Figure | None, caption: str) -> None:
        """Save and display `figure`. None, which a plotting function returns for empty data, is skipped."""
        name = self._resolve_name("figure", name)
        self.state(key := f"figure {name}")
        if figure is None or self.show is None:
            return
        _close_pyplot_figure(figure)
        if self.simulated:
            mark_simulated(figure)
        if apply_fallback_fonts(figure):
            caption += f" {NO_FONT}"
            self.notice(f"{NO_FONT} Install one, such as Noto Sans CJK, and run again with --force.")
        png, svg, preview = io.BytesIO(), io.BytesIO(), io.BytesIO()
        figure.set_dpi(DPI)
        (canvas := FigureCanvasAgg(figure)).draw()  # `savefig` would lay it out in a pass of its own
        if figure.get_layout_engine() is None and _is_clipped(figure):
            figure.set_layout_engine("tight")
            canvas.draw()
        full_image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        full_image.save(png, "png", dpi=(DPI, DPI), compress_level=3)
        self._save_file(f"figures/{name}.png", png.getvalue())
        if self.svg:
            figure.set_layout_engine("none")  # already laid out
            figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None})
            self._save_file(f"figures/{name}.svg", svg.getvalue())
        image = full_image.reduce(2)
        image.quantize(method=Image.Quantize.MAXCOVERAGE).save(preview, "png")
        label, caption = self._build_caption("Figure", name, caption)
        metadata = {
            "riskbook": {"kind": "figure", "key": key, "name": name, "label": label, "caption": caption}
            | self._get_origin("figure", name),
            "image/png": {"width": image.width * 2 // 3},
        }
        self.show({"image/png": base64.b64encode(preview.getvalue()).decode(), "text/plain": label}, metadata)
        self._show_output(
            f'<p class="{NO_MATH_CLASSES}"><b>{label}.</b> {html.escape(caption)}</p>', caption, "caption"
        )

    def _build_caption(self, kind: str, name: str, caption: str) -> tuple[str, str]:
        """Return the label and full caption. A repeated `name` keeps its number, so a cell can be rerun."""
        self._numbered[kind] = names = list(dict.fromkeys([*self._numbered[kind], name]))
        label = f"{kind} {self.prefix}{names.index(name) + 1}"
        return label, caption + (" Simulated data." if self.simulated else "")

    def _show_output(self, markup: str, text: str, kind: str, **attributes: str) -> None:
        if self.show:
            data = {"text/html": highlight_placeholders(markup), "text/plain": text}
            self.show(data, {"riskbook": {"kind": kind, **attributes}})
