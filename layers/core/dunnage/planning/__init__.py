"""Pure decisions: (snapshot, config, catalog, now) -> Plan. No I/O, clock or environment."""
