"""Pages through the API server's lists."""

from collections.abc import Callable, Iterator

from dunnage.kube.decoding import ProjectedQuery, Projection
from dunnage.kube.transport import Json, KubeError, Transport

# A page of pods takes about 25 MB if it is decoded whole, and only one is held at a time.
PAGE_SIZE = 500

NODES = "/api/v1/nodes"
PODS = "/api/v1/pods"
UNBOUND = "spec.nodeName=,status.phase=Pending"


class Listing:
    """An iterable over the items of one consistent list, fetched a page at a time.

    Iteration raises KubeError if any page fails, as it does once the server has dropped the
    snapshot (410). The token that such a refusal offers would skip changes, so it is never used.
    With a `projection`, the items may lack all other fields.
    """

    def __init__(
        self,
        transport: Transport,
        path: str,
        selector: str = "",
        check_time: Callable[[], None] = lambda: None,
        labels: str = "",
        projection: Projection | None = None,
    ) -> None:
        self._projection = projection
        self._transport = transport
        self._path = path
        selectors = {"fieldSelector": selector, "labelSelector": labels}
        self._query = {name: value for name, value in selectors.items() if value}
        self._check_time = check_time
        self._version = self._token = ""
        self._prefetched: Json | KubeError | None = None

    def prefetch(self) -> None:
        """Fetches the first page ahead of iteration, which raises any KubeError that this meets.

        It does not call `check_time`, so a worker may run it.
        """
        try:
            self._prefetched = self._fetch("")
        except KubeError as error:
            self._prefetched = error

    def __iter__(self) -> Iterator[Json]:
        self._token = ""
        yield from self.next_page()
        while self.has_more:
            yield from self.next_page()

    @property
    def has_more(self) -> bool:
        """Whether another page follows the one that `next_page` last returned."""
        return bool(self._token)

    def next_page(self) -> list[Json]:
        """Returns the items of the first page, and of the next one on each later call."""
        page, self._prefetched = self._prefetched, None
        if isinstance(page, KubeError):
            raise page
        if page is None:
            self._check_time()
            page = self._fetch(self._token)
        self._version = page["metadata"].get("resourceVersion", "")
        self._token = page["metadata"].get("continue", "")
        return page["items"] or []

    def _fetch(self, token: str) -> Json:
        query = {**self._query, "limit": str(PAGE_SIZE)} | ({"continue": token} if token else {})
        if self._projection:
            query = ProjectedQuery(query, self._projection)
        return self._transport.request("GET", self._path, query=query)

    @property
    def watch_query(self) -> dict[str, str]:
        """The query for a watch that starts just where this list, once read, left off."""
        return {**self._query, "resourceVersion": self._version}
