"""The index as tables in ClickHouse, which workers write and readers only query."""
