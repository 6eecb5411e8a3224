"""What was renamed in the planning and carrying out of removals since the release."""

_REMOVAL = "dunnage.planning.removal"
_CALL_OFF = "dunnage.controllers.removal.call_off"

NAMES = {
    f"{_REMOVAL}.{released}": f"{_REMOVAL}.{current}"
    for released, current in {
        "candidates:MOST_UNREADY": "outage_guard:MOST_UNREADY",
        "candidates:TURN": "candidates:ROTATION_PERIOD",
        "candidates:in_turn": "candidates:rotated",
        "candidates:outage": "outage_guard:outage",
        "candidates:survey": "candidates:find_candidates",
        "consolidation:Consolidator": "consolidation:ConsolidationSearch",
        "forced:obey_notices": "notices:remove_on_notice",
        "growth:grow": "growth:grow_at_cap",
        "payoff:Worth": "savings:PodCost",
        "payoff:gain": "savings:net_saving",
        "payoff:priced": "savings:limit_to_savings",
        "renewal:MOST_FAILED_TRIALS": "rolling:MOST_FAILED_TRIALS",
        "renewal:MOST_MOVES": "rolling:MOST_COMMANDS",
        "renewal:renew": "rolling:replace_due_nodes",
        "renewal:renewal_cause": "rolling:replacement_cause",
        "replacing:class_trouble": "launch_checks:class_blocker",
        "replacing:replace_anyhow": "replacement:replace_first_or_in_slot",
        "replacing:waits_its_turn": "replacement:slot_blocker",
        "spare:remove_surplus": "static_pools:remove_surplus",
    }.items()
} | {
    "dunnage.controllers.draining:SPARED_FOR": f"{_CALL_OFF}:SPARED_FOR",
    "dunnage.controllers.draining:call_off_if_buying": f"{_CALL_OFF}:call_off_if_buying",
    "dunnage.controllers.draining:call_off_lost_causes": f"{_CALL_OFF}:call_off_drains",
    "dunnage.controllers.removing:is_urgent": "dunnage.model.removal_policy:is_urgent",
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
    "seating": ("provisioned",),
    "worth": ("pod_cost",),
}
