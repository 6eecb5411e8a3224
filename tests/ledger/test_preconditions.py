"""A plan whose settings have been overtaken changes no row."""

from dataclasses import replace

import pytest

from dunnage.ledger.control import Control
from dunnage.ledger.ledger import Ledger
from dunnage.ledger.table import ConflictError
from dunnage.model.claims import Departure, Reason, State
from dunnage.model.configuration import Pauses
from tests.builders import NOW
from tests.ledger.rows import limited, running


def test_a_plan_made_before_a_pause_starts_no_drain(memory_table):
    ledger, control = Ledger(memory_table), Control(memory_table)
    claim, as_read = running(ledger), control.switches()
    control.set_pauses(Pauses(removals=frozenset("*")))
    draining = replace(claim, state=State.DRAINING, leaving=Departure(Reason.EMPTY, "", NOW))
    with pytest.raises(ConflictError):
        ledger.save_together([draining], limited({}, as_read.check()))
    assert Ledger(memory_table).having(State.READY) == [claim]
