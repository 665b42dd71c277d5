"""How the server tells the page which data to show."""

DIR_VARIABLE = "MEMSPAN_DIR"
CONFIG_VARIABLE = "MEMSPAN_VIEWER_CONFIG"
DB_VARIABLE = "MEMSPAN_VIEWER_DB"
