"""Pages through the API server's lists."""

from collections.abc import Callable, Iterator

from dunnage.kube.transport import Json, Transport

# A page of pods takes about 25 MB once parsed, and only one is held at a time.
PAGE_SIZE = 500

NODES = "/api/v1/nodes"
PODS = "/api/v1/pods"
UNBOUND = "spec.nodeName=,status.phase=Pending"


class Listing:
    """An iterable over the items of one consistent list, fetched a page at a time.

    Iteration raises KubeError if any page fails, as it does once the server has dropped the
    snapshot (410). The token that such a refusal offers would skip changes, so it is never used.
    """

    def __init__(
        self,
        transport: Transport,
        path: str,
        selector: str = "",
        check_time: Callable[[], None] = lambda: None,
    ) -> None:
        self._transport = transport
        self._path = path
        self._query = {"fieldSelector": selector} if selector else {}
        self._check_time = check_time
        self._version = ""

    def __iter__(self) -> Iterator[Json]:
        query = {**self._query, "limit": str(PAGE_SIZE)}
        while True:
            self._check_time()
            page = self._transport.request("GET", self._path, query=query)
            metadata = page["metadata"]
            self._version = metadata.get("resourceVersion", "")
            yield from page["items"] or ()
            del page
            if not metadata.get("continue"):
                return
            query = {**query, "continue": metadata["continue"]}

    @property
    def watch_query(self) -> dict[str, str]:
        """The query for a watch that starts just where this list, once read, left off."""
        return {**self._query, "resourceVersion": self._version}
