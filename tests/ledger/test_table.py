"""The table retries contention, reads every page, and refuses newer rows."""

import pytest

from dunnage.ledger.table import ConflictError, LedgerError, Table, Write
from dunnage_sandbox.dynamodb.client import MemoryDynamoDB, cancellation

TWO = (Write("Put", "node", "a"), Write("Put", "node", "b"))


class Contended(MemoryDynamoDB):
    def __init__(self, *codes):
        super().__init__()
        self.codes = list(codes)

    def transact_write_items(self, **request):
        if self.codes:
            raise cancellation(["None", self.codes.pop()])
        return super().transact_write_items(**request)


def test_contention_is_tried_again():
    table = Table(Contended("TransactionConflict", "ThrottlingError"), "ledger")
    table.write(*TWO)
    assert len(table.rows("node")) == 2


def test_lasting_contention_is_not_taken_for_a_full_cap():
    with pytest.raises(LedgerError) as caught:
        Table(Contended(*["TransactionConflict"] * 9), "ledger").write(*TWO)
    assert not isinstance(caught.value, ConflictError)


def test_every_page_is_read():
    table = Table(MemoryDynamoDB(page_bytes=100), "ledger")
    table.write(*(Write("Put", "node", f"row-{number}") for number in range(30)))
    assert len(table.rows("node")) == 30


def test_a_row_from_a_newer_release_is_refused_and_not_misread(dynamodb, table_name, table):
    item = {"kind": {"S": "node"}, "id": {"S": "a"}, "schema": {"N": "2"}}
    dynamodb.put_item(TableName=table_name, Item=item)
    with pytest.raises(LedgerError, match="newer Dunnage"):
        table.rows("node")
