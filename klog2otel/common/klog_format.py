"""The two marks by which a log is known inside any wrapping, as pattern text."""

# I0325 16:58:58.696967       1 trace.go:236]
KLOG_CLOCK = r"[IWEF][0-9]{4} [0-9]{2}:[0-9]{2}:[0-9]{2}\.[0-9]{6}"
KLOG_HEADER = rf"{KLOG_CLOCK}[ \t\xa0]{{1,16}}[0-9]{{1,10}} [^\s\]]{{1,200}}:[0-9]{{1,6}}\]"

# Trace[1875699058]:     and, before there were numbers,     Trace "List *api.PodList"
TRACE_MARK = r'Trace(?:\[[0-9]{1,19}\]:| \\?"(?=[^\n]{0,300}\(started ))'
