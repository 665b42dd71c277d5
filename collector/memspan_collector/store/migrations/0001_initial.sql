-- Facts. A row changes only for a fuller copy of its span, or by `erase` and `prune`.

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
    id INTEGER PRIMARY KEY AUTOINCREMENT,  -- never reused, so that it can serve as a cursor
    span BLOB NOT NULL,  -- trace id, then span id
    form TEXT NOT NULL,
    merit INTEGER NOT NULL,  -- how good a copy of the span this is
    kind TEXT NOT NULL,
    started INTEGER NOT NULL,
    ended INTEGER NOT NULL,
    turn TEXT,
    details TEXT NOT NULL  -- the other fields as JSON, each text as its id in `texts`
);
-- A foreign span is kept beside the operation that was assembled from it.
CREATE UNIQUE INDEX operations_by_span ON operations (span, form = 'foreign');
CREATE INDEX operations_by_turn ON operations (turn);
CREATE INDEX operations_by_time ON operations (ended);

CREATE TABLE mentions (
    operation INTEGER NOT NULL,
    position INTEGER NOT NULL,
    memory INTEGER NOT NULL,
    role TEXT NOT NULL,
    details TEXT NOT NULL,  -- as in `operations`
    PRIMARY KEY (operation, position)
) WITHOUT ROWID;

-- Scenes that changed in another way than by a new row in `operations`.
CREATE TABLE revisions (
    id INTEGER PRIMARY KEY,
    scene TEXT NOT NULL,
    ended INTEGER NOT NULL
);

CREATE TABLE pruned (
    process TEXT NOT NULL,
    first INTEGER NOT NULL,
    last INTEGER NOT NULL,
    PRIMARY KEY (process, first)
) WITHOUT ROWID;

-- Drawn anew by `erase` and `prune`, which tells readers to start afresh.
CREATE TABLE edition (token INTEGER NOT NULL);
INSERT INTO edition VALUES (random());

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

-- Spans that were sent outside any turn, and that an inferred turn lists as its own.
CREATE TABLE claims (
    span BLOB PRIMARY KEY,
    turn TEXT NOT NULL,
    session TEXT,
    user TEXT
) WITHOUT ROWID;

CREATE TABLE processes (
    id TEXT NOT NULL,  -- empty for spans that are not numbered
    service TEXT NOT NULL,
    spans INTEGER NOT NULL,
    last_sequence INTEGER NOT NULL,
    trimmed INTEGER NOT NULL,
    masked INTEGER NOT NULL,
    PRIMARY KEY (id, service)
) WITHOUT ROWID;

-- Traces that hold foreign memory spans, and the time that those cover.
CREATE TABLE foreign_traces (
    id BLOB PRIMARY KEY,
    started INTEGER NOT NULL,
    ended INTEGER NOT NULL,
    stale INTEGER NOT NULL  -- spans have arrived since it was assembled
) WITHOUT ROWID;
CREATE INDEX foreign_traces_by_time ON foreign_traces (ended);
CREATE INDEX stale_traces ON foreign_traces (id) WHERE stale;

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
