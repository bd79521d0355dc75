"""The `klog2otel` command: its subcommands, and how every error ends."""

import io
import os
import signal
import sys
from typing import Annotated

import typer

from klog2otel.cli.answering import compare, show, summary, top, view
from klog2otel.cli.exporting import convert, import_archive, send
from klog2otel.cli.messages import drop_unwritten_output, say
from klog2otel.cli.shared import flag, with_shared_options
from klog2otel.common.workers import collect_garbage_seldom
from klog2otel.errors import Klog2OtelError, OptionError, cause_of
from klog2otel.version import __version__

app = typer.Typer(
    name="klog2otel",
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (view, summary, top, show, compare, convert, send):
    app.command()(with_shared_options(command))
app.command("import")(with_shared_options(import_archive))


@app.callback(invoke_without_command=True)
def overview(
    context: typer.Context,
    version: Annotated[bool, flag("--version", "Print the version.")] = False,
) -> None:
    """Rebuild the Trace[N] blocks in Kubernetes logs as OpenTelemetry traces.

    \b
    Examples:
      klog2otel view apiserver.log
      klog2otel summary apiserver.log etcd.log audit.log
      kubectl -n kube-system logs kube-apiserver-cp-1 | klog2otel send -
    """
    if version:
        print(f"klog2otel {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help(), file=sys.stderr)
        raise typer.Exit(2)


def main() -> None:
    collect_garbage_seldom()
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # its failures are reported in our words
    # Python gives None for a closed stream. Writing to this stdout fails, as to a closed one.
    sys.stdout = sys.stdout or os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    sys.stderr = sys.stderr or os.fdopen(os.open(os.devnull, os.O_WRONLY), "w")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    _run_until_terminated()


def _run_until_terminated() -> None:
    """SIGTERM and SIGHUP unwind as Ctrl-C does, which removes a half-written output.

    The process then ends by that signal, as its parent expects. A second one ends it at once.
    """
    received = []

    def unwind(number: int, _: object) -> None:
        received.append(number)
        signal.signal(number, signal.SIG_DFL)
        raise KeyboardInterrupt

    for number in (n for n in signal.Signals if n.name in ("SIGTERM", "SIGHUP")):
        if signal.getsignal(number) == signal.SIG_DFL:  # nohup has set SIGHUP to be ignored
            signal.signal(number, unwind)
    try:
        sys.exit(run(sys.argv[1:]))
    finally:
        if received:
            signal.raise_signal(received[0])


def run(arguments: list[str]) -> int:
    try:
        code = app(arguments, prog_name="klog2otel", standalone_mode=False)
        sys.stdout.flush()
        return code or 0
    except (KeyboardInterrupt, typer.Abort):
        return 130
    except Klog2OtelError as error:
        say("error", str(error))
        return 2 if isinstance(error, OptionError) else 1
    except OSError as error:
        drop_unwritten_output()
        if isinstance(error, BrokenPipeError):
            return 0
        say("error", f"{error.filename or 'stdout'}: {cause_of(error)}")
        return 1
    except Exception as error:
        if not hasattr(error, "format_message"):  # typer exports no common base of usage errors
            raise
        say("error", f"{' '.join(error.format_message().split())} (see --help)")
        return 2
