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

CREATE TABLE mentions (
    operation INTEGER NOT NULL,
    position INTEGER NOT NULL,
    memory INTEGER NOT NULL,
    role TEXT NOT NULL,
    details TEXT NOT NULL,  -- as in `operations`
    PRIMARY KEY (operation, position)
) WITHOUT ROWID;

-- Caches of the facts above. Each ends up the same whatever order the spans arrive in.

CREATE TABLE turns (
    id TEXT PRIMARY KEY,
    session TEXT,
    user TEXT,
    started INTEGER NOT NULL,
    input INTEGER,
    output INTEGER,
    answered INTEGER,
    inferred TEXT
) WITHOUT ROWID;
CREATE INDEX turns_by_time ON turns (started);
CREATE INDEX turns_by_session ON turns (session, started);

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

-- What a judge model said of a pair of texts, by their fingerprints. The last row for a pair counts.

CREATE TABLE verdicts (
    old TEXT NOT NULL,
    new TEXT NOT NULL,
    model TEXT NOT NULL,
    corrects INTEGER NOT NULL,
    UNIQUE (old, new, model)
);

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
