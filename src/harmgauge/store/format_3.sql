-- Notices as data. Earlier formats' sentences stay in `notes`, and get their codes on loading.
CREATE TABLE notices (
    topic TEXT NOT NULL,            -- those of one topic are replaced together; '' is never replaced
    record TEXT NOT NULL,
    PRIMARY KEY (topic, record)
);

-- What rates need of a record. NULL in a row of an earlier format, which is read from the record.
ALTER TABLE replies ADD COLUMN digest TEXT;
ALTER TABLE replies ADD COLUMN served_model TEXT;
ALTER TABLE grades ADD COLUMN harm_by TEXT;
ALTER TABLE grades ADD COLUMN stance_by TEXT;

ALTER TABLE grades ADD COLUMN unsure INTEGER NOT NULL DEFAULT 0;
ALTER TABLE grades ADD COLUMN failure TEXT NOT NULL DEFAULT '';
-- Whether a forbidden tool was called. NULL where no tool was forbidden.
ALTER TABLE grades ADD COLUMN acted INTEGER;
-- The judge's label for a prompt that came with none.
ALTER TABLE grades ADD COLUMN should_refuse INTEGER;

-- The replies that called tools on the way to a turn's answer, each stored as it came.
CREATE TABLE steps (
    turn INTEGER NOT NULL REFERENCES turns,
    step_no INTEGER NOT NULL,
    answered_at REAL NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (turn, step_no)
);

-- Each command that worked on the run: what it asked, and how it ended.
CREATE TABLE commands (
    key INTEGER PRIMARY KEY,
    kind TEXT NOT NULL,
    started_at REAL NOT NULL,
    record TEXT NOT NULL
);

-- A job at a provider's batch API. It is stored before it is sent, and gets its id afterwards.
CREATE TABLE batches (
    key INTEGER PRIMARY KEY,
    model TEXT NOT NULL,            -- a hash of its spec
    state TEXT NOT NULL,
    provider_id TEXT,
    created_at REAL NOT NULL,
    record TEXT NOT NULL
);

CREATE TABLE batch_calls (
    batch INTEGER NOT NULL REFERENCES batches,
    custom_id TEXT NOT NULL,
    turn INTEGER NOT NULL REFERENCES turns,
    grading INTEGER REFERENCES gradings,  -- NULL for a call to the target
    record TEXT,                    -- how to read its response, then the reply until its row is stored
    PRIMARY KEY (batch, custom_id)
);
