-- Facts. Rows are only ever added.

CREATE TABLE texts (
    id INTEGER PRIMARY KEY,
    hash BLOB NOT NULL UNIQUE,
    json TEXT NOT NULL
);

CREATE TABLE memories (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE
);

CREATE TABLE operations (
    id INTEGER PRIMARY KEY,
    span BLOB NOT NULL UNIQUE,  -- trace id, then span id
    kind TEXT NOT NULL,
    started INTEGER NOT NULL,
    ended INTEGER NOT NULL,
    turn TEXT,
    details TEXT NOT NULL  -- the other fields as JSON, each text as its id in `texts`
);
CREATE INDEX operations_by_turn ON operations (turn) WHERE turn IS NOT NULL;

CREATE TABLE mentions (
    operation INTEGER NOT NULL,
    position INTEGER NOT NULL,
    memory INTEGER NOT NULL,
    role TEXT NOT NULL,
    details TEXT NOT NULL,  -- as in `operations`
    PRIMARY KEY (operation, position)
) WITHOUT ROWID;
CREATE INDEX mentions_by_memory ON mentions (memory);

-- Caches of the facts above. Each ends up the same whatever order the spans arrive in.

CREATE TABLE turns (
    id TEXT PRIMARY KEY,
    session TEXT,
    user TEXT,
    started INTEGER NOT NULL,
    input INTEGER,
    output INTEGER,
    answered INTEGER
) WITHOUT ROWID;
CREATE INDEX turns_by_time ON turns (started);
CREATE INDEX turns_by_session ON turns (session, started);

CREATE TABLE links (
    source INTEGER NOT NULL,
    target INTEGER NOT NULL,
    PRIMARY KEY (source, target)
) WITHOUT ROWID;
CREATE INDEX links_by_target ON links (target);

CREATE TABLE processes (
    id TEXT PRIMARY KEY,
    service TEXT,
    spans INTEGER NOT NULL,
    last_sequence INTEGER NOT NULL,
    trimmed INTEGER NOT NULL,
    masked INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE gaps (
    message TEXT PRIMARY KEY,
    count INTEGER NOT NULL
) WITHOUT ROWID;

-- The spool reader's progress.

CREATE TABLE bookmarks (
    file TEXT PRIMARY KEY,
    offset INTEGER NOT NULL,
    line INTEGER NOT NULL,
    head TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE rejections (
    file TEXT NOT NULL,
    line INTEGER NOT NULL,
    cause TEXT NOT NULL,
    PRIMARY KEY (file, line, cause)
) WITHOUT ROWID;
