"""Rows of logs and audit events, as the clouds' consoles and command lines export them."""

import json
from datetime import datetime, timedelta
from typing import NamedTuple

from support.envelopes import epoch_us, table, timed_lines, z
from support.logs import EXAMPLE

AKS = "/subscriptions/0/resourceGroups/g/providers/Microsoft.ContainerService/managedClusters/Prod"
EKS = "/aws/eks/prod/cluster"
SERVER_LOG = "".join(text for text in EXAMPLE.read_text().splitlines(True) if text[0] in "IWET")


class Row(NamedTuple):
    time: datetime
    text: str
    server: str = "a"
    is_event: bool = False

    @property
    def pod(self):
        return f"kube-apiserver-{self.server}"

    @property
    def stream(self):
        return f"kube-apiserver-{'audit-' * self.is_event}{self.server * 32}"

    @property
    def category(self):
        return "kube-audit" if self.is_event else "kube-apiserver"

    @property
    def epoch_ms(self):
        return epoch_us(self.time) // 1000


def rows_of(log, server="a"):
    return [Row(time, text, server) for time, text in timed_lines(log)]


def event_rows(log, server="a"):
    return [
        Row(datetime.fromisoformat(json.loads(text)["stageTimestamp"][:-1]), text, server, True)
        for text in log.splitlines()
    ]


def compact(value):
    return json.dumps(value, separators=(",", ":"))


def json_lines(records):
    return "".join(compact(record) + "\n" for record in records)


def milliseconds(time):
    return f"{time.microsecond // 1000:03}"


def portal_time(time):
    return f"{time.month}/{time.day}/{time.year}, {time.hour % 12 or 12}:{time:%M:%S}.{milliseconds(time)} {time:%p}"


def api_answer(records):
    """Log Analytics' REST API."""
    columns = [{"name": name, "type": "string"} for name in records[0]]
    rows = [list(record.values()) for record in records]
    return json.dumps({"tables": [{"name": "PrimaryResult", "columns": columns, "rows": rows}]})


def csv_of(records):
    columns = list(dict.fromkeys(key for record in records for key in record))
    return table([columns, *([record.get(key, "") for key in columns] for record in records)])


def azure_diagnostics(row, time_column="TimeGenerated", time_of=z):
    return {
        "TenantId": "0",
        time_column: time_of(row.time),
        "ResourceId": AKS.upper(),
        "Category": row.category,
        "Message": "",
        "log_s": row.text,
        "pod_s": row.pod,
    }


def eks_event(row):
    return {"logStreamName": row.stream, "timestamp": row.epoch_ms, "message": row.text}


def insights(row):
    return {
        "@timestamp": f"{row.time:%Y-%m-%d %H:%M:%S}.{milliseconds(row.time)}",
        "@message": row.text,
        "@logStream": row.stream,
        "@log": f"123456789012:{EKS}",
    }


def insights_answer(rows):
    results = [[{"field": k, "value": v} for k, v in insights(row).items()] for row in rows]
    return json.dumps({"results": results, "status": "Complete"}, indent=4)


def gke_component(row):
    labels = {"cluster_name": "prod", "component_name": "apiserver", "component_location": row.pod}
    return {"resource": {"labels": labels}, "textPayload": row.text, "timestamp": z(row.time)}


def aks_storage(row):
    properties = {"log": row.text + "\n", "stream": "stderr", "pod": row.pod}
    return {
        "category": row.category,
        "resourceId": AKS,
        "properties": properties,
        "time": z(row.time),
    }


def each_row(form):
    return lambda rows: "".join(form(row) + "\n" for row in rows)


# These name the server, and can hold its log and its audit events alike.
NAMING = {
    "AzureDiagnostics csv": lambda rows: csv_of(
        [azure_diagnostics(row, "TimeGenerated [UTC]", portal_time) for row in rows]
    ),
    "AzureDiagnostics api": lambda rows: api_answer(list(map(azure_diagnostics, rows))),
    "AzureDiagnostics cli": lambda rows: json.dumps(list(map(azure_diagnostics, rows)), indent=2),
    "aks storage account": lambda rows: json_lines(map(aks_storage, rows)),
    "aws json": lambda rows: json.dumps({"events": list(map(eks_event, rows))}, indent=4),
    "aws json lines": lambda rows: json_lines(map(eks_event, rows)),
    "aws text": each_row(
        lambda r: f"EVENTS\t{'1' * 56}\t{r.epoch_ms + 900}\t{r.stream}\t{r.text}\t{r.epoch_ms}"
    ),
    "aws logs tail": each_row(lambda r: f"{z(r.time)[:23]}000+00:00 {r.stream} {r.text}"),
    "insights csv": lambda rows: csv_of(list(map(insights, rows))),
    "insights api": insights_answer,
    "gke": lambda rows: json.dumps(list(map(gke_component, rows)), indent=1),
    "stern short": each_row(lambda r: f"{r.pod} kube-apiserver {r.time:%m-%d %H:%M:%S} {r.text}"),
    "compose": each_row(lambda r: f"{r.pod}  | {r.text}"),
}


def aks_audit(row, as_text=True, suffix="", time_of=z):
    """A row of the table AKSAudit, whose dynamic columns most clients print as JSON text."""
    event = json.loads(row.text)

    def dynamic(key):
        return (compact(event[key]) if key in event else "") if as_text else event.get(key)

    def moment(key):
        return time_of(datetime.fromisoformat(event[key][:-1]))

    return {
        f"TimeGenerated{suffix}": time_of(row.time),
        "Level": event["level"],
        "AuditId": event["auditID"],
        "Stage": event["stage"],
        "RequestUri": event["requestURI"],
        "Verb": event["verb"],
        "User": dynamic("user"),
        "SourceIps": dynamic("sourceIPs"),
        "UserAgent": event["userAgent"],
        "ResponseStatus": dynamic("responseStatus"),
        "RequestObject": dynamic("requestObject"),
        f"RequestReceivedTime{suffix}": moment("requestReceivedTimestamp"),
        f"StageReceivedTime{suffix}": moment("stageTimestamp"),
        "Annotations": dynamic("annotations"),
        "PodName": row.pod,
        "_ResourceId": AKS.lower(),
    }


def gke_audit(row):
    event = json.loads(row.text)
    status = event["responseStatus"]
    return {
        "insertId": event["auditID"],
        "labels": event["annotations"],
        "logName": "projects/p/logs/cloudaudit.googleapis.com%2Factivity",
        "operation": {"first": True, "id": event["auditID"], "last": True, "producer": "k8s.io"},
        "protoPayload": {
            "authenticationInfo": {"principalEmail": event["user"]["username"]},
            "authorizationInfo": [{"granted": True}],
            "methodName": f"io.k8s.core.v1.pods.{event['verb']}",
            "request": event.get("requestObject"),
            "requestMetadata": {"callerSuppliedUserAgent": event["userAgent"]},
            "resourceName": event["requestURI"].replace("/api/", "core/"),
            "serviceName": "k8s.io",
            "status": {"code": {200: 0, 504: 4}[status["code"]], "message": status.get("message")},
        },
        "resource": {"labels": {"cluster_name": "prod"}, "type": "k8s_cluster"},
        "timestamp": event["stageTimestamp"],
    }


def flattened(record, path=""):
    """A column for each nested key, as Kibana and Google's console make."""
    columns = {}
    for key, value in record.items():
        name = path + (f'"{key}"' if "." in key else key)
        columns |= flattened(value, name + ".") if isinstance(value, dict) else {name: value}
    return columns


def events(rows):
    return [json.loads(row.text) for row in rows]


def event_list(rows):
    return {"kind": "EventList", "apiVersion": "audit.k8s.io/v1", "items": events(rows)}


def in_parts(row, size=150):
    parts = [row.text[n : n + size] for n in range(0, len(row.text), size)]
    tags = ["P"] * (len(parts) - 1) + ["F"]
    return "\n".join(f"{z(row.time)} stdout {t} {p}" for t, p in zip(tags, parts, strict=True))


AUDIT_EXPORTS = NAMING | {
    "plain": each_row(lambda row: row.text),
    "AKSAudit csv": lambda rows: csv_of([aks_audit(r, True, " [UTC]", portal_time) for r in rows]),
    "AKSAudit api": lambda rows: api_answer(list(map(aks_audit, rows))),
    "AKSAudit cli": lambda rows: json.dumps(list(map(aks_audit, rows)), indent=2, sort_keys=True),
    "AKSAudit json lines": lambda rows: json_lines(aks_audit(row, False) for row in rows),
    "gke audit": lambda rows: json.dumps(list(map(gke_audit, rows[::-1])), indent=2),
    "gke audit json lines": lambda rows: json_lines(map(gke_audit, rows)),
    "gke audit csv": lambda rows: csv_of([flattened(gke_audit(row)) for row in rows]),
    "EventList": lambda rows: compact(event_list(rows)),
    "EventList, indented": lambda rows: json.dumps(event_list(rows), indent=2),
    "an EventList a line": lambda rows: json_lines(event_list([row]) for row in rows),
    "array": lambda rows: json.dumps(events(rows), indent=2, sort_keys=True),
    "aws messages": lambda rows: json.dumps([row.text for row in rows], indent=4),
    "loki": lambda rows: json.dumps({"values": [[f"{epoch_us(r.time)}000", r.text] for r in rows]}),
    "jq": lambda rows: "\n".join(json.dumps(event, indent=2) for event in events(rows)),
    "elasticsearch": lambda rows: compact(
        {"hits": {"hits": [{"_source": e} for e in events(rows)]}}
    ),
    "kibana csv": lambda rows: csv_of(list(map(flattened, events(rows)))),
    "cri in parts": each_row(in_parts),
    "docker": each_row(
        lambda r: compact({"log": r.text + "\n", "stream": "stdout", "time": z(r.time)})
    ),
    "journal": each_row(lambda r: f"{r.time:%b %d %H:%M:%S} edge-1 k3s[812]: {r.text}"),
    "journal json": each_row(
        lambda r: compact({"__REALTIME_TIMESTAMP": str(epoch_us(r.time)), "MESSAGE": r.text})
    ),
}


def later(rows, **delay):
    return [row._replace(time=row.time + timedelta(**delay)) for row in rows]
