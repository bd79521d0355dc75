"""Names that are the same in many clusters, and so tell nothing about one of them.

Every entry is in lower case. Domains are listed whole, since anybody can put a name before one.
"""

import re


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# As components, containers, systemd units, user agents, and the leases that they hold.
_PROGRAMS = _set(
    """
    cloud-controller-manager coredns curl etcd go-http-client helm k0s k0scontroller k3s k8s-dqlite
    kine klog kube-apiserver kube-controller-manager kube-probe kube-proxy kube-scheduler kubeadm
    kubectl kubelet microk8s.daemon-kubelite rke2 rke2-server snap.microk8s.daemon-k8s-dqlite
    snap.microk8s.daemon-kubelite
    """
)
_NAMESPACES = _set("kube-node-lease kube-system")

# The API server's caches, post-start hooks, health checks and field selectors; then its files.
_PARTS_OF_API_SERVER = _set(
    """
    apiservice-discovery-controller apiservice-openapi-controller apiservice-openapiv3-controller
    apiservice-registration-controller apiservice-status-available-controller
    apiservice-status-local-available-controller apiservice-status-remote-available-controller
    apiservice-wait-for-first-sync autoregister-completion bootstrap-controller bootstrap-roles
    bootstrap-system-priority-classes ca-registration cluster_authentication_trust_controller
    crd-autoregister crd-informer-synced etcd-client etcd-readiness
    extension-apiserver-authentication generic-apiserver-start-informers informer-sync
    ipallocator-repair-controller kine.sock kms-providers kube-apiserver-autoregistration
    kubernetes-service-cidr-controller metadata.name metadata.namespace node_authorizer
    priority-and-fairness-config-consumer priority-and-fairness-config-producer
    priority-and-fairness-filter spec.nodename start-apiextensions-controllers
    start-apiextensions-informers start-apiserver-admission-initializer
    start-cluster-authentication-info-controller start-kube-aggregator-informers
    start-kube-apiserver-admission-initializer start-kube-apiserver-identity-lease-controller
    start-kubernetes-service-cidr-controller start-legacy-token-tracking-controller
    start-service-ip-repair-controllers start-system-namespaces-controller status.phase
    storage-object-count-tracker-hook

    apiserver.crt apiserver.key ca.crt client-ca-file client-ca.crt requestheader-client-ca-file
    """
)

USERS = _set("system:admin system:anonymous system:apiserver")

# The priority levels and flow schemas that the API server creates.
FLOWS = _set(
    """
    catch-all endpoint-controller exempt global-default kube-system-service-accounts
    leader-election node-high probes service-accounts system system-leader-election
    system-node-high system-nodes workload-high workload-leader-election workload-low
    """
)

# Kubernetes' own API groups, then those of widely used add-ons.
GROUPS = _set(
    """
    admissionregistration.k8s.io apiextensions.k8s.io apiregistration.k8s.io apps audit.k8s.io
    authentication.k8s.io authorization.k8s.io autoscaling batch certificates.k8s.io
    coordination.k8s.io custom.metrics.k8s.io discovery.k8s.io events.k8s.io extensions
    external.metrics.k8s.io flowcontrol.apiserver.k8s.io internal.apiserver.k8s.io meta.k8s.io
    metrics.k8s.io networking.k8s.io node.k8s.io policy rbac.authorization.k8s.io resource.k8s.io
    scheduling.k8s.io storage.k8s.io storagemigration.k8s.io

    acme.cert-manager.io argoproj.io autoscaling.k8s.io ceph.rook.io cert-manager.io cilium.io
    cluster.x-k8s.io crd.projectcalico.org external-secrets.io gateway.envoyproxy.io
    gateway.networking.k8s.io gateway.networking.x-k8s.io helm.cattle.io helm.toolkit.fluxcd.io
    k3s.cattle.io karpenter.sh keda.sh kustomize.toolkit.fluxcd.io kyverno.io longhorn.io
    monitoring.coreos.com networking.istio.io projectcalico.org security.istio.io
    snapshot.storage.k8s.io source.toolkit.fluxcd.io traefik.io velero.io wgpolicyk8s.io
    """
)

# Kubernetes' own resources, then the add-ons', then the types that only storage keys have.
RESOURCES = _set(
    """
    apiservices bindings certificatesigningrequests clusterrolebindings clusterroles
    clustertrustbundles componentstatuses configmaps controllerrevisions cronjobs csidrivers
    csinodes csistoragecapacities customresourcedefinitions daemonsets deployments deviceclasses
    endpoints endpointslices events evictions flowschemas horizontalpodautoscalers ingressclasses
    ingresses ipaddresses jobs leasecandidates leases limitranges localsubjectaccessreviews
    mutatingadmissionpolicies mutatingadmissionpolicybindings mutatingwebhookconfigurations
    namespaces networkpolicies nodes persistentvolumeclaims persistentvolumes poddisruptionbudgets
    pods podsecuritypolicies podtemplates priorityclasses prioritylevelconfigurations replicasets
    replicationcontrollers resourceclaims resourceclaimtemplates resourcequotas resourceslices
    rolebindings roles runtimeclasses secrets selfsubjectaccessreviews selfsubjectreviews
    selfsubjectrulesreviews serviceaccounts servicecidrs services statefulsets storageclasses
    storageversions subjectaccessreviews tokenreviews validatingadmissionpolicies
    validatingadmissionpolicybindings validatingwebhookconfigurations volumeattachments
    volumeattributesclasses

    addons admissionreports applications applicationsets appprojects authorizationpolicies backends
    backendtlspolicies backendtrafficpolicies backups cephblockpools cephclusters cephobjectstores
    certificaterequests certificates challenges ciliumendpoints ciliumidentities
    ciliumnetworkpolicies ciliumnodes clienttrafficpolicies clusterissuers clusterpolicies
    clusterpolicyreports clusters destinationrules envoypatchpolicies ephemeralreports
    externalsecrets gatewayclasses gateways gitrepositories grpcroutes helmcharts helmreleases
    httproutefilters httproutes ingressroutes ipamblocks ippools issuers kustomizations machines
    nodeclaims nodepools podmonitors policyreports prometheuses prometheusrules referencegrants
    rollouts scaledobjects securitypolicies servicemonitors tcproutes tlsroutes udproutes
    verticalpodautoscalers virtualservices volumesnapshotcontents volumesnapshots workflows
    xlistenersets

    controllers health ingress masterleases minions peerserverleases ranges
    """
)

SUBRESOURCES = _set(
    """
    approval attach binding ephemeralcontainers eviction exec finalize log portforward proxy resize
    scale status token
    """
)

# The API server's other paths; protocols and media types; `i/o`; its own folders and packages.
_OTHER_PATH_WORDS = _set(
    """
    api apis healthz livez metrics openapi readyz registry version watch

    1.0 1.1 2.0 amd64 application arm64 cbor http json linux vnd.kubernetes.protobuf yaml

    i input o output

    admission admissionregistration apiserver client-go configmap etc informers k8s.io kubernetes
    lib net pkg pki plugin poststarthook rbac scheduling service validating var
    """
)
PATH_WORDS = GROUPS | RESOURCES | SUBRESOURCES | _OTHER_PATH_WORDS

API_VERSION = re.compile(r"v\d{1,2}(?:(?:alpha|beta)\d{1,2})?").fullmatch

_DOMAINS = {group for group in GROUPS if "." in group}  # a namespace may well be called `apps`
_NAMES = _PROGRAMS | _NAMESPACES | _PARTS_OF_API_SERVER | _DOMAINS


def is_well_known(name: str) -> bool:
    """Whether a name is kept even where only names stand."""
    name = name.lower().removesuffix(".service")
    first, _, group = name.partition(".")
    # leases.coordination.k8s.io is a resource, and v1beta1.metrics.k8s.io an APIService.
    return name in _NAMES or (group in GROUPS and (first in RESOURCES or bool(API_VERSION(first))))
