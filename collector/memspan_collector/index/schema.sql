-- `n` is a row's number. A `label`, `topic`, `subject`, `owner_key` or `partition_key` is the
-- hash of a name.

CREATE TABLE state (
    version INTEGER NOT NULL,  -- database.VERSION
    store_epoch TEXT NOT NULL,
    cursor TEXT,
    revision INTEGER NOT NULL,  -- random; changes when a scene changes, or a ruleset is dropped
    reset_id INTEGER NOT NULL  -- random; changes when the tables are emptied and renumbered
);

-- Scenes that have changed in the store, and are still to be indexed.
CREATE TABLE pending (key TEXT PRIMARY KEY, ended INTEGER NOT NULL) WITHOUT ROWID;
CREATE INDEX pending_by_time ON pending (ended);

-- Rows that the store has reported, and that a lagging replica may lack until the second `until`.
CREATE TABLE recent_rows (
    scene_key TEXT NOT NULL,
    row_key INTEGER NOT NULL,
    until INTEGER NOT NULL,
    PRIMARY KEY (scene_key, row_key)
) WITHOUT ROWID;
CREATE INDEX recent_rows_by_time ON recent_rows (until);

-- Many scenes and memories add the same counts to the totals, so each set of counts is kept once.
CREATE TABLE counters (
    n INTEGER PRIMARY KEY,
    counts TEXT NOT NULL UNIQUE,
    scenes INTEGER NOT NULL,
    memories INTEGER NOT NULL
);

CREATE TABLE scenes (
    n INTEGER PRIMARY KEY AUTOINCREMENT,
    key TEXT NOT NULL UNIQUE,
    session_key TEXT,  -- null outside a turn
    user TEXT,
    partition_key INTEGER NOT NULL,
    started INTEGER NOT NULL,
    finished INTEGER NOT NULL,
    ended INTEGER NOT NULL,  -- side calls included
    judged_bad_at INTEGER,
    counter INTEGER NOT NULL
);
CREATE INDEX scenes_by_time ON scenes (started);
CREATE INDEX scenes_by_session_key ON scenes (session_key, started);
CREATE INDEX scenes_by_partition_key ON scenes (partition_key, ended);

CREATE TABLE turns (
    scene INTEGER PRIMARY KEY,
    session TEXT,
    input TEXT,
    output TEXT,
    inferred TEXT,
    inferred_ids TEXT,
    error TEXT,
    complaint TEXT,
    side_replies BLOB  -- a JSON list of the last replies that were not the answer, or null
);
CREATE VIRTUAL TABLE turn_words USING fts5 (
    words, content = '', tokenize = "ascii tokenchars '.,:<>#+-'", detail = none, columnsize = 0
);

CREATE TABLE activities (
    scene INTEGER NOT NULL,
    topic INTEGER NOT NULL,
    time INTEGER NOT NULL,
    PRIMARY KEY (scene, topic, time)
) WITHOUT ROWID;
CREATE INDEX activities_by_topic ON activities (topic, time);

-- A histogram of the durations of all calls, so that a query on all scenes need not read `timings`.
CREATE TABLE timing_buckets (
    n INTEGER PRIMARY KEY,
    kind TEXT NOT NULL,
    provider TEXT NOT NULL,  -- or the model; empty if neither is known
    duration INTEGER NOT NULL,  -- rounded nanoseconds; 0 for calls that were not timed
    calls INTEGER NOT NULL,
    UNIQUE (kind, provider, duration)
);

-- One row for each call that a scene made, and for the turn itself.
CREATE TABLE timings (
    scene INTEGER NOT NULL,
    place INTEGER NOT NULL,  -- the call's index in its scene
    bucket INTEGER NOT NULL,
    failed_at INTEGER,
    failure TEXT,
    PRIMARY KEY (scene, place)
) WITHOUT ROWID;
CREATE INDEX timings_that_failed ON timings (scene) WHERE failure IS NOT NULL;

-- Every memory that a scene names. The bits of `how` are 1 retrieved, 2 loaded and 4 undecided.
CREATE TABLE uses (
    scene INTEGER NOT NULL,
    memory INTEGER NOT NULL,
    how INTEGER NOT NULL,
    version INTEGER,
    PRIMARY KEY (scene, memory)
) WITHOUT ROWID;
CREATE INDEX uses_by_memory ON uses (memory, scene, how, version);

CREATE TABLE memories (
    n INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    past TEXT NOT NULL,  -- JSON: the spans that changed the memory, and its inferred restatements
    state_digest INTEGER NOT NULL  -- a digest of the latest state that earlier scenes' rules see
);

-- Copies of the operations that changed a memory, so that it can be rebuilt without the store.
CREATE TABLE memory_events (span TEXT NOT NULL UNIQUE, operation BLOB NOT NULL);

CREATE TABLE tallies (
    memory INTEGER PRIMARY KEY,
    owner_key INTEGER NOT NULL,
    partition_key INTEGER NOT NULL,  -- of the owner, or else of the first writer, as a user
    for_everyone INTEGER NOT NULL,
    stored INTEGER NOT NULL,  -- not a mere name in a link, nor a write that only ever failed
    untainted INTEGER NOT NULL,
    status TEXT,
    expires_at INTEGER,
    named INTEGER NOT NULL,
    changed INTEGER NOT NULL,
    counter INTEGER NOT NULL,
    retrieved INTEGER NOT NULL DEFAULT 0,
    loaded INTEGER NOT NULL DEFAULT 0,
    undecided INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX tallies_by_partition_key ON tallies (partition_key);
CREATE INDEX tallies_for_everyone ON tallies (memory) WHERE for_everyone;
CREATE VIRTUAL TABLE memory_words USING fts5 (
    words, tokenize = "ascii tokenchars '.,:<>#+-'", detail = none, columnsize = 0
);

-- The lookup keys under which a memory is found, such as its text or its owner.
CREATE TABLE labels (
    memory INTEGER NOT NULL,
    label INTEGER NOT NULL,
    written_at INTEGER NOT NULL,
    PRIMARY KEY (memory, label, written_at)
) WITHOUT ROWID;
CREATE INDEX labels_by_label ON labels (label);

-- The vector of each text that was compared by meaning. `key` is a hash of the model and the text.
CREATE TABLE embeddings (key INTEGER PRIMARY KEY, vector BLOB NOT NULL);

CREATE TABLE links (
    target INTEGER NOT NULL,
    source INTEGER NOT NULL,  -- a hash of the source's id
    relation TEXT NOT NULL,
    PRIMARY KEY (target, source, relation)
) WITHOUT ROWID;
CREATE INDEX links_by_source ON links (source);

-- Each unbroken run of one process's sequence numbers, with the gap before it.
CREATE TABLE runs (
    process TEXT NOT NULL,
    first INTEGER NOT NULL,
    last INTEGER NOT NULL,
    span TEXT NOT NULL,  -- the run's first span; `scene` and `began` are that span's
    scene TEXT NOT NULL,
    began INTEGER NOT NULL,
    ended INTEGER NOT NULL,
    lost INTEGER NOT NULL,
    lost_since INTEGER NOT NULL,
    PRIMARY KEY (process, first)
) WITHOUT ROWID;
CREATE INDEX runs_after_gaps ON runs (lost) WHERE lost > 0;

-- Findings are kept for each ruleset: one policy, with its rules, settings and verdicts.

CREATE TABLE rulesets (
    n INTEGER PRIMARY KEY AUTOINCREMENT,
    digest INTEGER NOT NULL UNIQUE,
    reproducible INTEGER NOT NULL
);

CREATE TABLE unchecked (
    ruleset INTEGER NOT NULL,
    scene INTEGER NOT NULL,
    PRIMARY KEY (ruleset, scene)
) WITHOUT ROWID;

-- Up to two of the clocks that spans name. With two, the rules allow for clock skew.
CREATE TABLE clocks (clock TEXT PRIMARY KEY) WITHOUT ROWID;

-- What the rules read while checking a partition's scenes that ended between `since` and `until`.
CREATE TABLE dependencies (
    subject INTEGER NOT NULL,
    partition_key INTEGER NOT NULL,
    since INTEGER NOT NULL,
    until INTEGER NOT NULL,
    lookahead INTEGER NOT NULL,  -- how long after a scene's end a change still affects the scene
    PRIMARY KEY (subject, partition_key, since, until, lookahead)
) WITHOUT ROWID;

CREATE TABLE findings (
    ruleset INTEGER NOT NULL,
    scene INTEGER NOT NULL,
    rank TEXT NOT NULL,  -- hex digits that sort worst first; the first two are the severity
    problem TEXT NOT NULL,
    hidden_by INTEGER,
    memories TEXT NOT NULL,  -- the hash of each id, between spaces
    finding BLOB NOT NULL,
    serial INTEGER PRIMARY KEY AUTOINCREMENT  -- lets a monitor ask for the rows since its last look
);
CREATE INDEX findings_by_scene ON findings (scene, ruleset);
CREATE INDEX findings_by_problem ON findings (ruleset, hidden_by, problem, rank, scene);

-- Turns with a serious finding, bad feedback or an error.
CREATE TABLE suspects (
    scene INTEGER NOT NULL,
    ruleset INTEGER NOT NULL,
    rank TEXT NOT NULL,
    PRIMARY KEY (scene, ruleset)
) WITHOUT ROWID;
CREATE INDEX suspects_by_rank ON suspects (ruleset, rank);

-- Queries read these views in place of joins; see `tables.py`. CROSS JOIN fixes the order of a join.

CREATE VIEW turn_rows AS SELECT * FROM scenes JOIN turns ON scene = n;

CREATE VIEW uses_of_memories AS
SELECT id, memory, how & 1 > 0 AS retrieved, how & 2 > 0 AS loaded, how & 4 > 0 AS undecided,
    version, scenes.*
FROM memories CROSS JOIN uses ON memory = memories.n CROSS JOIN scenes ON scenes.n = scene;

CREATE VIEW uses_in_scenes AS SELECT memory, scenes.* FROM scenes CROSS JOIN uses ON scene = n;

CREATE VIEW activity_rows AS SELECT topic, time, n, key FROM activities JOIN scenes ON n = scene;

CREATE VIEW timing_rows AS
SELECT scenes.*, place, kind, provider, duration, 1 AS calls, failed_at, failure FROM scenes
CROSS JOIN timings ON scene = scenes.n CROSS JOIN timing_buckets ON timing_buckets.n = bucket;

CREATE VIEW failure_rows AS
SELECT scenes.*, place, kind, provider, failed_at, failure
FROM timings INDEXED BY timings_that_failed
CROSS JOIN scenes ON scenes.n = scene CROSS JOIN timing_buckets ON timing_buckets.n = bucket
WHERE failure IS NOT NULL;

CREATE VIEW status_rows AS SELECT status FROM tallies WHERE status IS NOT NULL;

CREATE VIEW memory_rows AS SELECT n, id, tallies.* FROM memories JOIN tallies ON memory = n;

-- The same rows. In ClickHouse only this view has the counts of uses, which take a join there.
CREATE VIEW tally_rows AS
SELECT *, (SELECT words FROM memory_words WHERE rowid = n) AS words FROM memory_rows;

CREATE VIEW label_rows AS SELECT label, written_at, id FROM labels JOIN memories ON n = memory;

CREATE VIEW link_rows AS
SELECT source, relation, id, named FROM links JOIN memory_rows ON memory = target;

CREATE VIEW finding_rows AS SELECT * FROM findings CROSS JOIN scenes ON n = scene;

CREATE VIEW unchecked_rows AS SELECT ruleset, key FROM scenes CROSS JOIN unchecked ON scene = n;

CREATE VIEW suspect_rows AS SELECT * FROM suspects CROSS JOIN scenes ON n = scene;
