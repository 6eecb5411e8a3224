"""Words EC2's refusal of a dry run or a probe, with what to do about it."""

from dunnage.aws.fleet import Refusal, Trouble

_LONGEST_MESSAGE = 400  # a denial ends with an encoded message of a thousand characters
_REMEDIES = {
    Trouble.CAPACITY: "EC2 is out of this offering; run this again to try another",
    Trouble.QUOTA: "a quota is used up; ask for more in Service Quotas",
    Trouble.ADDRESSES: "the subnet is full; free addresses, or select another",
    Trouble.THROTTLED: "EC2 gave no verdict; run this again",
}


def described(refusal: Refusal) -> str:
    """Returns the cause of a refusal and its remedy, followed by EC2's own words."""
    if refusal.bars_spot:
        remedy = "the account lacks the spot role; deploy with CreateSpotServiceRole=true"
    elif refusal.is_denial:
        remedy = (
            "a policy denies the reconciler's role; look at service control policies, the "
            "permissions boundary and the stack's ExtraNodeRoleArns"
        )
    else:
        remedy = _REMEDIES.get(refusal.kind, "correct the class")
    return f"{remedy} ({refusal.code}: {refusal.message[:_LONGEST_MESSAGE]})"
