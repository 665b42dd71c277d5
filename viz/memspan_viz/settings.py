"""How the server tells the page which data to show, and which model to ask."""

DIR_VARIABLE = "MEMSPAN_DIR"
CONFIG_VARIABLE = "MEMSPAN_VIEWER_CONFIG"
DB_VARIABLE = "MEMSPAN_VIEWER_DB"
SHARED_VARIABLE = "MEMSPAN_VIEWER_SHARED"
"""Set when a token lets other people in."""
MODEL_URL_VARIABLE = "MEMSPAN_MODEL_BASE_URL"
MODEL_VARIABLE = "MEMSPAN_MODEL"
