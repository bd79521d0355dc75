"""Archives to import, and what `convert` makes of them."""

import io
import tarfile
import zipfile

import klog2otel
from support import otlp
from support.logs import archived


def tar(members):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w:gz") as bundle:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            bundle.addfile(info, io.BytesIO(content))
    return out.getvalue()


def zipped(members):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as bundle:
        for name, content in members.items():
            bundle.writestr(name, content)
    return out.getvalue()


def archived_all(folder, files):
    for name, content in files.items():
        archived(folder / name, content)


def files_under(folder):
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def converted(source, **options):
    """The spans by their ids."""
    traces = klog2otel.read(source, only="all", report=klog2otel.Report(), **options)
    klog2otel.write_otlp(traces, out := io.BytesIO(), "proto")
    return otlp.by_id(otlp.of_protobuf(out.getvalue()))


def received_once(receiver):
    spans = otlp.by_id(receiver.spans)
    assert len(spans) == len(receiver.spans)
    return spans


def kinds(spans):
    return {span["attributes"]["klog.kind"] for span in spans}
