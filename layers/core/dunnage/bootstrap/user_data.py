"""Renders a node's user data, for whichever family its image belongs to."""

from dunnage.bootstrap import al2, al2023, bottlerocket
from dunnage.bootstrap.boot import Boot
from dunnage.model.node_classes import Family


def user_data(boot: Boot) -> str:
    """Returns a node's user data as plain text, which is the same for equal inputs.

    A node of any family but Custom joins with the unregistered taint.
    """
    match boot.node_class.family:
        case Family.AL2023:
            return al2023.render(boot)
        case Family.AL2:
            return al2.render(boot)
        case Family.BOTTLEROCKET:
            return bottlerocket.render(boot)
        case Family.CUSTOM:
            return boot.node_class.user_data
