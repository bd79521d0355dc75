"""The words that redaction leaves in free text. Any other word may be somebody's name."""

_WORDS = """
a aborted about access add added address addrconn admission after again against all already
an and another any api apis apiserver apiservice apply are argument as at attempt audit auditid
authentication authorization available awaiting bad be because been before began being bind body
bootstrap broken but by cache caches call called calling can canceled cancelled cannot
certificate changes channel client close closed cluster code command committed completed config
configure conflict connect connection content context controller core could count create created
createtransport creating database deadline deadlineexceeded deadlineexceedederror delete deleted
denied desc dial dialing do does done down duration during elapsed empty end ended endpoint
endpoints eof err error errors errorstring etcd etcd3 etcdserver exceeded execute exist exists
expected expected-duration expired failed failing failure false fatal fdatasync fetch finished
finishrequest for forbidden found from get go grpc handle handler handling handshake has have
headers healthy hook host http http2 https i in install internal invalid io is it its json key
kubernetes large latest leader lease limit list listen logger long lookup lost many message
metav1.status method missing modified must mutating name named namespace network nil no node not
null o object of on one only open operation or out panic panic-reason panicked patch path peer
phase pipe please port post post-timeout poststarthook prefix prepare probable process put range
range_end range_response_count read read-only ready reason received records refused registry
remove request requests reset resource response result retry retrying revision route rpc s
serve server service serviceaccount serving should signed size skipping slow start started
status still stopped storage stream subchannel succeeded such sync synced system tcp than that
the this time time-elapsed timed timeelapsed timeout tls to too took total trace transaction
transport true try txn type udp unable unauthorized unavailable unexpected unfinished unhandled
unhandlederror unknown unreachable update uri url use user validating value verify version wait
waiting wal was watch webhook when while will with within without write writing x509 your abort
activity log
"""
COMMON_WORDS = frozenset(_WORDS.split())

# Programs that every cluster runs, as user agents and as components.
WELL_KNOWN_PROGRAMS = frozenset(
    """
    cloud-controller-manager coredns curl etcd go-http-client helm k3s klog kube-apiserver
    kube-controller-manager kube-probe kube-proxy kube-scheduler kubeadm kubectl kubelet rke2
    """.split()
)
