"""What was renamed in the planning and carrying out of removals since the release."""

_REMOVAL = "dunnage.planning.removal"

NAMES = {
    f"{_REMOVAL}.{released}": f"{_REMOVAL}.{current}"
    for released, current in {
        "candidates:TURN": "candidates:ROTATION_PERIOD",
        "candidates:in_turn": "candidates:rotated",
        "candidates:survey": "candidates:find_candidates",
        "consolidation:Consolidator": "consolidation:ConsolidationSearch",
        "forced:obey_notices": "repair:remove_on_notice",
        "growth:grow": "growth:grow_at_cap",
        "payoff:Worth": "savings:PodCost",
        "payoff:gain": "savings:net_saving",
        "payoff:priced": "savings:limit_to_savings",
        "renewal:MOST_MOVES": "expiration:MOST_COMMANDS",
        "renewal:renew": "expiration:replace_due_nodes",
        "renewal:renewal_cause": "expiration:replacement_cause",
        "replacing:class_trouble": "replacement:class_blocker",
        "replacing:replace_anyhow": "replacement:replace_first_or_in_slot",
        "replacing:waits_its_turn": "replacement:slot_blocker",
    }.items()
}
MEMBERS = {
    f"{_REMOVAL}.candidates:Candidate": {
        "born_at": "launched_at",
        "policy_blocker": "consolidation_blocker",
        "settles_at": "consolidatable_at",
    },
    f"{_REMOVAL}.state:RemovalState": {
        "allowances": "budgets",
        "halt": "pool_wide_blocker",
        "hold": "removal_blocker",
        "reprieve": "spared_blocker",
        "review": "review_again_at",
        "verdicts": "kept_because",
    },
}
ARGUMENTS = {
    "allowances": ("budgets",),
    "draft": ("state",),
    "each": ("per_period",),
    "move": ("command",),
    "worth": ("pod_cost",),
}
