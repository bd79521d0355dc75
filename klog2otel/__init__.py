"""Rebuild the slow-request traces in Kubernetes logs as OpenTelemetry spans.

Only what `__all__` lists is public. Each name is imported when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from klog2otel.version import __version__

if TYPE_CHECKING:
    from klog2otel.batch.api import import_archive
    from klog2otel.batch.result import ImportResult
    from klog2otel.converting import convert, write_otlp
    from klog2otel.delivery.receipt import Receipt
    from klog2otel.delivery.sending import export, send
    from klog2otel.errors import DeliveryError, InputError, Klog2OtelError, OptionError, OutputError
    from klog2otel.model import Event, Link, Span, Trace
    from klog2otel.pipeline.api import read
    from klog2otel.queries.comparing import Comparison, compare
    from klog2otel.queries.counting import Top, top
    from klog2otel.queries.history import History, show
    from klog2otel.report import Notice, Report
    from klog2otel.summary.api import Summary, summarize
    from klog2otel.summary.data import Finding
    from klog2otel.viewer.page import render_page, write_page

__all__ = [
    "Comparison",
    "DeliveryError",
    "Event",
    "Finding",
    "History",
    "ImportResult",
    "InputError",
    "Klog2OtelError",
    "Link",
    "Notice",
    "OptionError",
    "OutputError",
    "Receipt",
    "Report",
    "Span",
    "Summary",
    "Top",
    "Trace",
    "__version__",
    "compare",
    "convert",
    "export",
    "import_archive",
    "read",
    "render_page",
    "send",
    "show",
    "summarize",
    "top",
    "write_otlp",
    "write_page",
]

_MODULES = {
    "batch.api": ["import_archive"],
    "batch.result": ["ImportResult"],
    "converting": ["convert", "write_otlp"],
    "delivery.receipt": ["Receipt"],
    "delivery.sending": ["export", "send"],
    "errors": ["DeliveryError", "InputError", "Klog2OtelError", "OptionError", "OutputError"],
    "model": ["Event", "Link", "Span", "Trace"],
    "pipeline.api": ["read"],
    "queries.comparing": ["Comparison", "compare"],
    "queries.counting": ["Top", "top"],
    "queries.history": ["History", "show"],
    "report": ["Notice", "Report"],
    "summary.api": ["Summary", "summarize"],
    "summary.data": ["Finding"],
    "viewer.page": ["render_page", "write_page"],
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"klog2otel.{module}"), name)
        raise AttributeError(f"module 'klog2otel' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
