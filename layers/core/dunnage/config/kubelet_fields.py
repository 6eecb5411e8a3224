"""Knows the fields of a KubeletConfiguration, and the kind of value that each one takes."""

import re
from collections.abc import Callable

_DURATION = re.compile(r"0|([0-9]{1,12}(\.[0-9]{1,9})?(ns|us|ms|s|m|h))+")


def _is_map_of(kind: type) -> Callable[[object], bool]:
    return lambda value: isinstance(value, dict) and all(type(v) is kind for v in value.values())


# What a value must be, the test of that, and the fields that take it.
_KINDS: tuple[tuple[str, Callable[[object], bool], str], ...] = (
    (
        "true or false",
        lambda value: isinstance(value, bool),
        """cgroupsPerQOS cpuCFSQuota enableContentionProfiling enableControllerAttachDetach
        enableDebugFlagsHandler enableDebuggingHandlers enableProfilingHandler enableServer
        enableSystemLogHandler enableSystemLogQuery failCgroupV1 failSwapOn kernelMemcgNotification
        localStorageCapacityIsolation makeIPTablesUtilChains mergeDefaultEvictionSettings
        protectKernelDefaults registerNode rotateCertificates runOnce seccompDefault
        serializeImagePulls serverTLSBootstrap singleProcessOOMKill""",
    ),
    (
        "a whole number without quotes",
        lambda value: type(value) is int,
        """containerLogMaxFiles containerLogMaxWorkers eventBurst eventRecordQPS
        evictionMaxPodGracePeriod healthzPort imageGCHighThresholdPercent imageGCLowThresholdPercent
        iptablesDropBit iptablesMasqueradeBit kubeAPIBurst kubeAPIQPS maxOpenFiles
        maxParallelImagePulls maxPods nodeLeaseDurationSeconds nodeStatusMaxImages oomScoreAdj
        podPidsLimit podsPerCore port readOnlyPort registryBurst registryPullQPS""",
    ),
    ("a number", lambda value: type(value) in (int, float), "memoryThrottlingFactor"),
    (
        "text",
        lambda value: isinstance(value, str),
        """address cgroupDriver cgroupRoot clusterDomain configMapAndSecretChangeDetectionStrategy
        containerLogMaxSize containerRuntimeEndpoint contentType cpuManagerPolicy hairpinMode
        healthzBindAddress imagePullCredentialsVerificationPolicy imageServiceEndpoint
        kubeReservedCgroup kubeletCgroups memoryManagerPolicy memoryReservationPolicy podCIDR
        podLogsDir providerID reservedSystemCPUs resolvConf showHiddenMetricsForVersion
        staticPodPath staticPodURL systemCgroups systemReservedCgroup tlsCertFile tlsMinVersion
        tlsPrivateKeyFile topologyManagerPolicy topologyManagerScope volumePluginDir""",
    ),
    (
        "a duration such as 30s",
        lambda value: isinstance(value, str) and bool(_DURATION.fullmatch(value)),
        """containerLogMonitorInterval cpuCFSQuotaPeriod cpuManagerReconcilePeriod
        evictionPressureTransitionPeriod fileCheckFrequency httpCheckFrequency imageMaximumGCAge
        imageMinimumGCAge nodeStatusReportFrequency nodeStatusUpdateFrequency runtimeRequestTimeout
        shutdownGracePeriod shutdownGracePeriodCriticalPods streamingConnectionIdleTimeout
        syncFrequency volumeStatsAggPeriod""",
    ),
    (
        "a list",
        lambda value: isinstance(value, list),
        """allowedUnsafeSysctls clusterDNS enforceNodeAllocatable
        preloadedImagesVerificationAllowlist registerWithTaints reservedMemory
        shutdownGracePeriodByPodPriority tlsCipherSuites tlsCurvePreferences""",
    ),
    (
        "a mapping of quoted values",
        _is_map_of(str),
        """cpuManagerPolicyOptions defaultPodSysctls evictionHard evictionMinimumReclaim
        evictionSoft evictionSoftGracePeriod kubeReserved qosReserved systemReserved
        topologyManagerPolicyOptions""",
    ),
    ("a mapping of true or false", _is_map_of(bool), "featureGates"),
    (
        "a mapping",
        lambda value: isinstance(value, dict),
        """authentication authorization crashLoopBackOff logging memorySwap staticPodURLHeader
        tracing userNamespaces""",
    ),
)
KUBELET_FIELDS = {name: (kind, test) for kind, test, names in _KINDS for name in names.split()}


def value_fault(name: str, value: object) -> str:
    """Returns why kubelet could not read a field's value, or "" if it could or lacks the field."""
    if name not in KUBELET_FIELDS or value is None:
        return ""
    kind, test = KUBELET_FIELDS[name]
    return "" if test(value) else f"must be {kind}"
