"""`render_page`: a log as one HTML page that makes no request."""

import base64
import hashlib
import html
import re
import tempfile
from importlib.resources import files
from typing import Any, Unpack

import orjson

from klog2otel.common.safe_to_show import safe_url
from klog2otel.delivery.receiver import checked_url
from klog2otel.errors import OutputError, cause_of
from klog2otel.options import Options, settle
from klog2otel.pipeline.api import Reading
from klog2otel.pipeline.inputs import Inputs
from klog2otel.report import Report
from klog2otel.summary.screen import heading
from klog2otel.summary.tally import Tally
from klog2otel.viewer.contents import Contents

_SCRIPTS = ("basics", "state", "lanes", "timeline", "gestures", "table", "detail", "main")


def render_page(
    source: Inputs,
    *,
    ui: str | None = None,
    report: Report | None = None,
    **options: Unpack[Options],
) -> str:
    """The page, as text. With `ui`, the URL of a Jaeger, each trace links to it."""
    jaeger = ui and safe_url(checked_url("--ui", ui)).rstrip("/")
    reading, tally = Reading(source, settle(options), report), Tally()
    try:
        with tempfile.TemporaryFile() as spool:
            contents = Contents(spool)
            for trace in reading:
                tally.add(trace)
                contents.add(trace)
            summary = tally.summary(reading.overview, reading.report)
            index, details = contents.packed(summary, reading.overview.zone)
    except OSError as error:
        raise OutputError(f"cannot use the temporary folder: {cause_of(error)}") from error
    index |= {"ui": jaeger, "heading": heading(summary), "blocksRead": reading.report.blocks}
    return _filled(heading(summary), index, details)


def _filled(title: str, index: dict[str, Any], details: list[str]) -> str:
    style, script = _asset("page.css"), "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    parts = {
        "title": html.escape(title),
        "style": style,
        "style_hash": _hash(style),
        "script": script,
        "script_hash": _hash(script),
        # With no `<` in it, no log text can end its element.
        "index": orjson.dumps(index).decode().replace("<", "\\u003c"),
        "details": "\n".join(
            f'<script type="text/plain" class="details">{d}</script>' for d in details
        ),
    }
    return re.sub(r"\{\{(\w+)\}\}", lambda match: parts[match[1]], _asset("page.html"))


def _asset(name: str) -> str:
    return (files("klog2otel.viewer") / "assets" / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
