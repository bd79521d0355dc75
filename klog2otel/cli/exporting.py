"""The commands that put spans somewhere: `convert`, `send` and `import`."""

import os
import signal
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Annotated, Any, cast

import klog2otel
from klog2otel.cli.messages import Accounts, BarState, print_json, progress_bar, say
from klog2otel.cli.shared import Given, Jobs, Logs, Text, Ui, argument, flag, option
from klog2otel.common.text import counted
from klog2otel.errors import DeliveryError, OptionError

_PIPE_IS_NOT_JOINED = (
    "a pipe is sent as it is read, so it gives no boot, no incident and no etcd spans beneath a"
    " request; for those, save the log and send the file"
)


def convert(
    logs: Logs,
    options: Given,
    accounts: Accounts,
    output: Annotated[Text, option("FILE", "Default: stdout.", "-o", "--output")] = None,
    format: Annotated[str, option("json|proto", "OTLP JSON Lines, or protobuf.")] = "json",
    jobs: Jobs = None,
) -> None:
    """Write a log's traces as OTLP.

    \b
    Examples:
      klog2otel convert apiserver.log -o traces.jsonl
      klog2otel convert --only startup --format proto -o startup.pb apiserver.log.gz
    """
    file = sys.stdout.buffer if output is None or output == "-" else output
    to_terminal = file is not output and sys.stdout.isatty()
    if to_terminal and format == "proto":
        raise OptionError("protobuf is not for a terminal; give -o FILE")
    chosen: Any = format  # `convert` checks it
    with accounts.reading(shows_progress=not to_terminal) as report:
        spans = klog2otel.convert(logs, file, chosen, report=report, jobs=jobs, **options)
        sys.stdout.flush()
    accounts.close(f"{counted(spans, 'span')} written")


def send(
    logs: Logs,
    connection: Given,
    options: Given,
    accounts: Accounts,
    endpoint: Annotated[
        Text, option("URL", "Default: http://localhost:4318, or :4317 for grpc.")
    ] = None,
    ui: Ui = None,
    follow: Annotated[
        bool, flag("--follow", "Keep reading as the files grow and rotate.", "-f")
    ] = False,
) -> None:
    """Push a log's traces to Jaeger, Tempo or any OTLP receiver.

    \b
    Examples:
      klog2otel send apiserver.log
      klog2otel send --protocol grpc --endpoint https://tempo:4317 --header X-Scope-OrgID=ops *.log
      kubectl -n kube-system logs -f kube-apiserver-cp-1 | klog2otel send -
    """
    from klog2otel.delivery.receiver import checked_url, receiver_at
    from klog2otel.delivery.user_interfaces import ui_beside

    receiver = receiver_at(endpoint, connection)  # type: ignore[arg-type]
    ui = checked_url("--ui", ui) if ui else ui_beside(receiver.url)
    live = follow or (logs == ["-"] and not options["shift_to_now"] and _stdin_is_a_pipe())
    stop = threading.Event() if live else None
    try:
        with _set_on_interrupt(stop), accounts.reading() as report:
            traces = klog2otel.read(logs, follow=live, stop=stop, report=report, **options)
            receipt = klog2otel.send(traces, endpoint, stop=stop, **connection)
    except DeliveryError as error:
        say("error", str(error))
        outcome = f"{counted(error.accepted, 'span')} accepted, {error.undelivered:,} not delivered"
        accounts.close(outcome, failed=True)
    for label, url, description in receipt.links(ui) if ui else ():
        print(f"{label + ':':8} {url}  {description}", flush=True)
    if receipt.spans and not ui:
        say("note", "a default search shows only recent spans; --ui URL prints links to these")
    if live and not follow and receipt.spans:
        say("note", _PIPE_IS_NOT_JOINED)
    accounts.close(f"{counted(receipt.spans, 'span')} accepted")


def import_archive(
    paths: Annotated[
        list[str], argument("PATH...", "Folders, globs, bundles, s3://, gs:// or https://.")
    ],
    connection: Given,
    options: Given,
    accounts: Accounts,
    endpoint: Annotated[Text, option("URL", "The OTLP receiver.")] = None,
    output: Annotated[Text, option("DIR", "Write OTLP files instead.", "-o", "--output")] = None,
    jobs: Annotated[
        int | None, option("N", "Processes. Default: all cores.", "--jobs", "-j")
    ] = None,
    join: Annotated[
        str,
        option(
            "auto|folder|all|none",
            "Which logs are read together: a control plane's, a folder's, all, or none.",
        ),
    ] = "auto",
    state: Annotated[
        Text, option("FILE", "The ledger. Default: in the user's state folder.")
    ] = None,
    scheduler: Annotated[Text, option("ADDRESS", "Run on this Dask cluster.")] = None,
    dry_run: Annotated[bool, flag("--dry-run", "Say what would be imported.")] = False,
    force: Annotated[bool, flag("--force", "Send again what the ledger holds.")] = False,
    max_rate: Annotated[float | None, option("N", "At most N spans a second.")] = None,
    verify: Annotated[
        Text, option("URL", "Read traces back from this Jaeger or Tempo query API.")
    ] = None,
    ui: Ui = None,
    as_json: Annotated[bool, flag("--json", "Print the closing report as JSON.")] = False,
) -> None:
    """Import an archive, in parallel. Run it again to resume.

    \b
    Examples:
      klog2otel import /archive --endpoint http://localhost:4318 --verify http://localhost:16686
      klog2otel import must-gather.tar.gz 's3://logs/2025/**' -o otlp/
    """
    progress = BarState(0, None, "")

    def on_progress(so_far: "klog2otel.ImportResult") -> None:
        nonlocal progress
        progress = BarState(so_far.bytes_done, so_far.bytes_total, counted(so_far.spans, "span"))

    try:
        with progress_bar(lambda: progress):
            result = klog2otel.import_archive(
                paths,
                endpoint=endpoint,
                output=output,
                jobs=jobs,
                join=cast(Any, join),  # import_archive checks it
                state=state,
                scheduler=scheduler,
                dry_run=dry_run,
                force=force,
                max_rate=max_rate,
                verify=verify,
                ui=ui,
                report=accounts.report,
                on_progress=on_progress,
                **connection,
                **options,
            )
    except KeyboardInterrupt:
        say("", "interrupted; the same command resumes the import")
        raise
    if as_json:
        print_json(result.as_dict())
    else:
        print(result, flush=True)
    for error in result.errors:
        say("error", error)
    done = "to import" if dry_run else "written" if output else "accepted"
    outcome, failed = f"{counted(result.spans, 'span')} {done}", bool(result.errors)
    accounts.close(outcome, failed, gives_advice=not (result.unchanged_files or failed))


def _stdin_is_a_pipe() -> bool:
    with suppress(OSError):
        return not stat.S_ISREG(os.fstat(0).st_mode)
    return False


@contextmanager
def _set_on_interrupt(stop: threading.Event | None) -> Iterator[None]:
    """The first Ctrl-C stops the reading, and what was read is still sent. A second exits."""
    with ExitStack() as restoring:
        if stop:

            def interrupted(*_: object) -> None:
                restoring.close()
                stop.set()

            for number in (signal.SIGINT, signal.SIGTERM):
                restoring.callback(signal.signal, number, signal.signal(number, interrupted))
        yield
