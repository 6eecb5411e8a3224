"""What was renamed in the controllers since the release."""

_IN = "dunnage.controllers"

NAMES = {
    f"{_IN}.turn:Turn": "dunnage.compat.retired.turn:Turn",
    f"{_IN}.registering:JOIN_WITHIN": f"{_IN}.lifecycle.deadlines:JOIN_WITHIN",
    f"{_IN}.registering:READY_WITHIN": f"{_IN}.lifecycle.deadlines:READY_WITHIN",
    f"{_IN}.registering:clear_away": f"{_IN}.lifecycle.garbage_collection:clear_away",
    f"{_IN}.reviewing:FOR_LAUNCHES": f"{_IN}.launch.rounds:FOR_LAUNCHES",
    f"{_IN}.reviewing:MOST_ROUNDS": f"{_IN}.launch.rounds:MOST_ROUNDS",
    f"{_IN}.reviewing:ROUNDS_FOR_A_POOL": f"{_IN}.launch.rounds:ROUNDS_FOR_A_POOL",
    f"{_IN}.sending:send": "dunnage.compat.retired.sending:send",
    f"{_IN}.sending:send_again": "dunnage.compat.retired.sending:send_again",
    f"{_IN}.surveying:note_comings_and_goings": f"{_IN}.situation:note_pod_changes",
}

ARGUMENTS = {"book": ("ledger",)}
