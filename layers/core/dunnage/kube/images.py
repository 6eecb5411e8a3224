"""Collects the sizes of container images from what Nodes report."""

from collections.abc import Iterable
from contextlib import suppress

from dunnage.kube.rules import TEXTS, fields, integer, list_of
from dunnage.kube.transport import Json
from dunnage.model.pods import Pod
from dunnage.model.quantity import TIB

MAX_IMAGE_BYTES = 4 * TIB  # no real image comes near, and every disk would be sized for it

_IMAGE = fields({"names": TEXTS, "sizeBytes": integer(most=MAX_IMAGE_BYTES)})
NODE_IMAGES = fields({"status": fields({"images": list_of(_IMAGE)})})


def canonical(image: str) -> str:
    """Returns an image's name as the runtime spells it.

    For example, `nginx` is `docker.io/library/nginx:latest`.
    """
    name, _, digest = image.partition("@")
    registry, slash, path = name.partition("/")
    if not slash or not ("." in registry or ":" in registry or registry == "localhost"):
        registry, path = "docker.io", name
    if registry in ("docker.io", "index.docker.io"):
        registry, path = "docker.io", path if "/" in path else f"library/{path}"
    path, _, tag = path.partition(":")
    return f"{registry}/{path}@{digest}" if digest else f"{registry}/{path}:{tag or 'latest'}"


class ImageSizes:
    """The largest size that any Node has reported for each image."""

    def __init__(self) -> None:
        self._sizes: dict[str, int] = {}

    def add_node(self, raw: Json) -> None:
        """Records the images of a raw Node. Raises Malformed if their list is faulty."""
        # Most nodes list the same images, so a list that adds nothing is not parsed.
        with suppress(KeyError, TypeError):
            images = raw["status"]["images"]
            if all(
                self._sizes[name] >= image["sizeBytes"]
                for image in images
                for name in image["names"]
            ):
                return
        for image in NODE_IMAGES(raw).get("status", {}).get("images", ()):
            for name in image.get("names", ()):
                self._sizes[name] = max(self._sizes.get(name, 0), image.get("sizeBytes", 0))

    def of(self, pods: Iterable[Pod]) -> dict[str, int]:
        """Returns the known sizes of these pods' images, under the names that the pods use."""
        by_size = sorted(self._sizes.items(), key=lambda item: item[1])
        known = {canonical(name): size for name, size in by_size}
        named = {image for pod in pods for image in pod.shape.images}
        return {image: size for image in sorted(named) if (size := known.get(canonical(image)))}
