"""The commands that answer a question: `view`, `summary`, `top`, `show` and `compare`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import klog2otel
from klog2otel.cli.messages import Accounts, print_json, say
from klog2otel.cli.shared import Given, Jobs, Logs, Text, Texts, Ui, argument, flag, option
from klog2otel.common.files import written_whole
from klog2otel.common.text import counted, printable
from klog2otel.errors import OptionError

_AsJson = Annotated[bool, flag("--json", "Print JSON.")]
_SIDE = "A file, folder, bundle or quoted glob."


def view(
    logs: Logs,
    options: Given,
    accounts: Accounts,
    output: Annotated[
        Text,
        option(
            "FILE", "Default: a new file in the temporary folder; - is stdout.", "-o", "--output"
        ),
    ] = None,
    no_open: Annotated[bool, flag("--no-open", "Only write the page.")] = False,
    ui: Ui = None,
    jobs: Jobs = None,
) -> None:
    """Open a log as one self-contained HTML page. Needs no server.

    \b
    Examples:
      klog2otel view apiserver.log
      klog2otel view --redact --no-open -o incident.html apiserver.log etcd.log
    """
    import shutil
    import tempfile

    from klog2otel.pipeline.inputs import refuse_to_replace_input

    if output:
        refuse_to_replace_input(output, [*logs])
    # The page waits here, so that an older page is not replaced when no log could be read.
    with tempfile.TemporaryFile() as page:
        with accounts.reading() as report:
            klog2otel.write_page(logs, page, ui=ui, report=report, jobs=jobs, **options)
        page.seek(0)
        if output == "-":
            shutil.copyfileobj(page, sys.stdout.buffer)
        else:
            path = Path(output or Path(tempfile.mkdtemp(prefix="klog2otel-"), "view.html"))
            with written_whole(path) as file:
                shutil.copyfileobj(page, file)
            print(printable(str(path.absolute())), flush=True)
            if not no_open and not _opened_in_browser(path):
                say("note", "no browser was found here; open that file in one")
    accounts.close("page written")


def summary(
    logs: Logs,
    options: Given,
    accounts: Accounts,
    format: Annotated[
        Text,
        option(
            "text|markdown|json", "One screen (default), a postmortem's first draft, or every row."
        ),
    ] = None,
    as_json: Annotated[bool, flag("--json", "The same as --format json.")] = False,
    everything: Annotated[
        bool, flag("--all", "Show every incident, table and row, not one screen.")
    ] = False,
    explain: Annotated[
        bool, flag("--explain", "List each candidate, and why it was taken or rejected.")
    ] = False,
    fail_on: Annotated[
        Texts, option("incident|unknown", "Exit 3 if that is the status. Repeatable.")
    ] = None,
    jobs: Jobs = None,
) -> None:
    """Say what broke, what was slow, and why.

    \b
    Examples:
      klog2otel summary apiserver.log
      klog2otel summary kube:// --since 10m --fail-on incident
      klog2otel summary --json apiserver.log etcd.log audit.log
      klog2otel summary --format markdown --since 15:07 /var/log/pods > postmortem.md
    """
    if format not in (None, "text", "markdown", "json"):
        raise OptionError(f"--format {format!r}: choose text, markdown or json")
    if as_json and format not in (None, "json"):
        raise OptionError(f"--json and --format {format} exclude each other")
    as_json |= format == "json"
    failing = _conditions(fail_on, "incident", "unknown")
    with accounts.reading() as report:
        result = klog2otel.summarize(logs, report=report, jobs=jobs, **options)
    if as_json:  # which has the candidates anyway
        print_json(result.as_dict())
    elif explain:
        print(result.explain(), flush=True)
    elif format == "markdown":
        print(result.as_markdown().rstrip(), flush=True)
    else:
        print(result.as_text(everything), flush=True)
    # The screen and the Markdown hold the advice already.
    found = counted(result.incident_count, "incident")
    accounts.close(found, gives_advice=as_json, meets_condition=result.status in failing)


def top(
    logs: Logs,
    options: Given,
    accounts: Accounts,
    by: Annotated[
        Texts,
        option(
            "FIELDS",
            "Any of user, client, address, verb, resource, subresource, namespace, object, status"
            " and server. Default: user,verb,resource.",
        ),
    ] = None,
    where: Annotated[
        Texts,
        option(
            "FIELD=VALUE",
            "Count only these: verb=list,watch or status=5xx or 'user!=system:*'. Repeatable.",
        ),
    ] = None,
    sort: Annotated[
        str, option("NAME", "count, failed, denied, time, p50, p99, max or a field.")
    ] = "count",
    limit: Annotated[
        int | None, option("N", "Rows; 0 is all. Default: 20, and all in JSON.", least=0)
    ] = None,
    as_json: _AsJson = False,
    jobs: Jobs = None,
) -> None:
    """Count requests: who calls what, how often, and how slowly.

    \b
    Examples:
      klog2otel top audit.log
      klog2otel top audit.log --by client,resource --where verb=list --sort time
      klog2otel top audit.log --by user,status --where status=401,403 --json
    """
    options |= {"by": by or ("user", "verb", "resource"), "where": where or (), "sort": sort}
    with accounts.reading() as report:
        result = klog2otel.top(logs, report=report, jobs=jobs, **options)
    if as_json:
        shown = slice(limit or None)
        print_json(vars(result) | {"rows": result.rows[shown], "watches": result.watches[shown]})
    else:
        print(result.as_text(20 if limit is None else limit), flush=True)
    accounts.close(f"{counted(result.count, 'request')} counted", gives_advice=False)


def show(
    what: Annotated[
        str,
        argument(
            "WHAT", "A trace id, an audit id, Trace[N], or an object: RESOURCE/NAMESPACE/NAME."
        ),
    ],
    logs: Logs,
    options: Given,
    accounts: Accounts,
    around: Annotated[Text, option("LENGTH", "Add all logs' lines from this near it: 5s.")] = None,
    limit: Annotated[int, option("N", "The most lines of each part; 0 is all.", least=0)] = 200,
    as_json: _AsJson = False,
    jobs: Jobs = None,
) -> None:
    """Show one trace, one request or an object's history, with the lines behind it.

    \b
    Examples:
      klog2otel show configmaps/shop/flags audit.log
      klog2otel show 'Trace[461165317]' apiserver.log etcd.log --around 2s
      klog2otel show 4bf92f3577b34da6a3ce929d0e0e4736 /var/log/pods
    """
    options |= {"around": around, "limit": limit}
    with accounts.reading() as report:
        result = klog2otel.show(what, logs, report=report, jobs=jobs, **options)
    if as_json:
        print_json(result.as_dict())
    elif result:
        print(result.as_text(limit), flush=True)
    if not result:
        say("error", " ".join(result.notes))
    found = counted(len(result.traces), "trace"), counted(len(result.requests), "request")
    accounts.close(f"{' and '.join(found)} found", failed=not result, gives_advice=False)


def compare(
    before: Annotated[str, argument("BEFORE", _SIDE)],
    after: Annotated[str, argument("AFTER", _SIDE)],
    options: Given,
    accounts: Accounts,
    as_json: Annotated[bool, flag("--json", "Print every row, as JSON.")] = False,
    fail_on: Annotated[Texts, option("regression", "Exit 3 if there is one.")] = None,
    jobs: Jobs = None,
) -> None:
    """Say what got worse or better between two sets of logs.

    \b
    Examples:
      klog2otel compare before-upgrade/ after-upgrade/
      klog2otel compare --fail-on regression --json monday.tar.gz 'today/*.log'
    """
    failing = _conditions(fail_on, "regression")
    with accounts.reading() as report:
        result = klog2otel.compare(before, after, report=report, jobs=jobs, **options)
    if as_json:
        print_json(result.as_dict())
    else:
        print(result, flush=True)
    found = counted(len(result.regressions), "regression")
    accounts.close(found, gives_advice=False, meets_condition=bool(failing and result.regressions))


def _conditions(fail_on: Texts, *allowed: str) -> set[str]:
    names = {name.strip() for item in fail_on or () for name in item.split(",")}
    if unknown := names - set(allowed):
        raise OptionError(f"--fail-on {min(unknown)!r}: choose {' or '.join(allowed)}")
    return names


def _opened_in_browser(path: Path) -> bool:
    import webbrowser

    # Without a screen, `webbrowser` would start a text browser in the user's terminal.
    has_screen = any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
    has_screen |= sys.platform in ("darwin", "win32")
    return has_screen and webbrowser.open(path.resolve().as_uri())
