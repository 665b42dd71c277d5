"""The ClickHouse store: a log of copies of spans, which are only reconciled when read."""
