"""Makes the bearer token that EKS takes: a presigned request to STS, made with no API call."""

from base64 import urlsafe_b64encode
from datetime import timedelta
from threading import Lock
from typing import Any

from dunnage.model.clock import Clock
from dunnage.model.pods import EPOCH

# EKS honours a token for 15 minutes, whatever expiry was signed into it.
RENEW_AFTER = timedelta(minutes=10)

_SIGNING = "before-sign.sts.GetCallerIdentity"


class EksToken:
    """A callable that returns a bearer token for one cluster, with at least five minutes left."""

    def __init__(self, sts: Any, cluster_name: str, clock: Clock) -> None:
        self._sts = sts
        self._cluster_name = cluster_name
        self._clock = clock
        self._token = ""
        self._renew_at = EPOCH
        self._lock = Lock()  # two threads that signed at once would undo each other's hook

    def __call__(self) -> str:
        with self._lock:
            now = self._clock.now()
            if now >= self._renew_at:
                encoded = urlsafe_b64encode(self._presign().encode()).decode().rstrip("=")
                self._token, self._renew_at = f"k8s-aws-v1.{encoded}", now + RENEW_AFTER
            return self._token

    def _presign(self) -> str:
        # The signed header ties the token to one cluster.
        def name_the_cluster(request: Any, **_: Any) -> None:
            request.headers["x-k8s-aws-id"] = self._cluster_name

        self._sts.meta.events.register(_SIGNING, name_the_cluster)
        try:
            return str(
                self._sts.generate_presigned_url(
                    "get_caller_identity", ExpiresIn=60, HttpMethod="GET"
                )
            )
        finally:
            self._sts.meta.events.unregister(_SIGNING, name_the_cluster)
