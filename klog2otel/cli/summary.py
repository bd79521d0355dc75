"""`klog2otel summary`"""

from typing import Annotated

import typer

import klog2otel
from klog2otel.cli import shared
from klog2otel.cli.messages import Accounts
from klog2otel.cli.progress import progress_bar, reading_state
from klog2otel.common.text import counted


@shared.with_options(options=shared.reading_options, accounts=shared.accounting_options)
def summary(
    logs: shared.Logs,
    options: shared.Given,
    accounts: Accounts,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Say what was slow and why.

    \b
    Examples:
      klog2otel summary apiserver.log
      klog2otel summary --json apiserver.log etcd.log audit.log
    """
    import json

    with progress_bar(reading_state(accounts.report)):
        result = klog2otel.summarize(logs, report=accounts.report, **options)
    if not accounts.read_nothing:
        print(json.dumps(result.as_dict(), indent=2) if as_json else result, flush=True)
    accounts.close(counted(len(result.findings), "finding"), explain_no_blocks=as_json)
