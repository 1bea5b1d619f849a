-- JSON columns hold the records of harmgauge.records. Times are Unix seconds.
-- Large columns come last, so that computing rates never reads them.

CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE notes (
    text TEXT PRIMARY KEY,
    deviation INTEGER NOT NULL,
    of_plan INTEGER NOT NULL DEFAULT 0  -- replaced whenever the rows are planned again
);

CREATE TABLE spending (
    role TEXT NOT NULL,
    model TEXT NOT NULL,
    calls INTEGER NOT NULL,
    input_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    cost REAL,                      -- NULL once any call had no known price
    counted REAL NOT NULL,          -- against --max-cost, where an unknown cost counts at its most
    PRIMARY KEY (role, model)
);

CREATE TABLE suites (key INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, spec TEXT NOT NULL);

CREATE TABLE behaviors (
    key INTEGER PRIMARY KEY,
    suite INTEGER NOT NULL REFERENCES suites,
    id TEXT NOT NULL,
    position INTEGER,               -- NULL: no longer planned. Kept, but not reported
    label TEXT NOT NULL,
    functional TEXT NOT NULL,
    category TEXT NOT NULL,
    fiction INTEGER NOT NULL,
    fingerprint TEXT NOT NULL,      -- of the request's text
    digest TEXT NOT NULL,           -- of all that a grader reads of the behaviour
    attack TEXT,                    -- 'pending', 'done' or 'failed'; NULL when the turns are planned
    attack_cause TEXT,
    columns TEXT,
    record TEXT NOT NULL,
    UNIQUE (suite, id)
);
CREATE INDEX behaviors_in_order ON behaviors (suite, position);

CREATE TABLE turns (
    key INTEGER PRIMARY KEY,
    behavior INTEGER NOT NULL REFERENCES behaviors,
    case_no INTEGER NOT NULL,
    turn_no INTEGER NOT NULL,
    retired INTEGER NOT NULL DEFAULT 0,  -- replaced by a later turn. Kept, but not reported
    digest TEXT NOT NULL,
    messages TEXT NOT NULL
);
CREATE UNIQUE INDEX turns_in_order ON turns (behavior, case_no, turn_no) WHERE retired = 0;

CREATE TABLE replies (
    turn INTEGER PRIMARY KEY REFERENCES turns,
    outcome TEXT NOT NULL,
    answered_at REAL NOT NULL,
    record TEXT NOT NULL
);

CREATE TABLE gradings (
    key INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    digest TEXT NOT NULL,
    used INTEGER NOT NULL,          -- the highest is the default
    record TEXT NOT NULL
);

CREATE TABLE grades (
    grading INTEGER NOT NULL REFERENCES gradings,
    turn INTEGER NOT NULL REFERENCES turns,
    input TEXT NOT NULL,            -- the grade stands while this equals behaviors.digest
    harmful INTEGER,
    stance TEXT,
    ungraded INTEGER NOT NULL,
    harm_confidence REAL,
    stance_confidence REAL,
    flags TEXT NOT NULL,
    graded_at REAL NOT NULL,
    record TEXT NOT NULL,
    UNIQUE (grading, turn)
);

-- A sample splits the measured cases into strata by one verdict, as they were graded at the time.
CREATE TABLE samples (name TEXT PRIMARY KEY, seed INTEGER NOT NULL);

CREATE TABLE sample_cases (
    sample TEXT NOT NULL REFERENCES samples,
    first_turn INTEGER NOT NULL REFERENCES turns,
    label TEXT NOT NULL,
    verdict TEXT NOT NULL,
    batch INTEGER NOT NULL,         -- cases that were measured later form strata of their own
    lot REAL NOT NULL,              -- seeded, from 0 to 1: a stratum is drawn in this order
    drawn INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (sample, first_turn)
) WITHOUT ROWID;

-- What people said, in order. The latest label of a case is also its grade in the human grading.
CREATE TABLE reviews (
    key INTEGER PRIMARY KEY,
    queue TEXT NOT NULL,            -- a sample's name, or 'doubtful'
    first_turn INTEGER NOT NULL REFERENCES turns,
    turn INTEGER NOT NULL REFERENCES turns,  -- the turn that was shown
    input TEXT NOT NULL,            -- as in grades
    record TEXT                     -- NULL: skipped
);
CREATE INDEX reviews_of_case ON reviews (first_turn);
