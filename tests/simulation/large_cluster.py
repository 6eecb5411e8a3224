"""Makes a small cluster look large, so that it gets quick passes and reviews."""

_MORE_PODS = 30_000


class LargeCluster:
    """A gate under which the cluster counts 30,000 more pods, and is slow to list them all."""

    def __init__(self, clock, list_seconds):
        self._clock = clock
        self._list_seconds = list_seconds

    def __call__(self, call, send):
        reply = send()
        if call.operation != "GET" or call.arguments["path"] != "/api/v1/pods":
            return reply
        query = call.arguments["query"] or {}
        if query == {"limit": "1"}:
            count = reply["metadata"].get("remainingItemCount", 0) + _MORE_PODS
            return reply | {"metadata": reply["metadata"] | {"remainingItemCount": count}}
        if query.get("fieldSelector", "").startswith("status.") and "labelSelector" not in query:
            self._clock.sleep(self._list_seconds)  # so the list is out of date when it arrives
        return reply
