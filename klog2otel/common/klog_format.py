"""klog's header and a block's mark, as pattern text. Every pattern for them is built from these."""

import re

# I0325 16:58:58.696967       1 trace.go:236]
SEVERITY = "[IWEF]"
MONTH = DAY_OF_MONTH = "[0-9]{2}"
TIME_OF_DAY = "[0-9]{2}:[0-9]{2}:[0-9]{2}"
MICROSECONDS = "[0-9]{6}"
PADDING = r"[ \t\xa0]{1,16}"
PID = "[0-9]{1,10}"
CALLER = r"[^\s\]]{1,200}:[0-9]{1,6}"

DAY_AND_TIME = f"{MONTH}{DAY_OF_MONTH} {TIME_OF_DAY}"
KLOG_CLOCK = rf"{SEVERITY}{DAY_AND_TIME}\.{MICROSECONDS}"
KLOG_HEADER = rf"{KLOG_CLOCK}{PADDING}{PID} {CALLER}\]"

# Trace[1875699058]:     and, before there were numbers,     Trace "List *api.PodList"
TRACE_NUMBER = "[0-9]{1,19}"
TRACE_MARK = rf'Trace(?:\[{TRACE_NUMBER}\]:| \\?"(?=[^\n]{{0,300}}\(started ))'

# Text that a Kubernetes process wrote, as opposed to what an envelope put around it.
LOG_TEXT = f"(?:{KLOG_CLOCK}|{TRACE_MARK})"
looks_like_log_text = re.compile(LOG_TEXT).search
begins_as_log_text = re.compile(LOG_TEXT).match
