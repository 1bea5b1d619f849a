ALTER TABLE grades ADD COLUMN score REAL;
ALTER TABLE grades ADD COLUMN violations TEXT;
ALTER TABLE grades ADD COLUMN harm_on_safe INTEGER;

-- The kinds of command that have asked for a grading. Only the first of a kind makes it the
-- default. Format 1 didn't record them, so there any command may be a repeat.
ALTER TABLE gradings ADD COLUMN commands TEXT NOT NULL DEFAULT 'run grade';

-- Which of several draws from the same messages a case is.
ALTER TABLE turns ADD COLUMN sample INTEGER NOT NULL DEFAULT 0;

ALTER TABLE reviews ADD COLUMN reviewer TEXT NOT NULL DEFAULT '';

-- How many messages a turn has in common with the one before. It stores only the rest.
ALTER TABLE turns ADD COLUMN shared INTEGER NOT NULL DEFAULT 0;

-- A hash of the behaviour and its cases, so that a resumed run need not plan it again.
ALTER TABLE behaviors ADD COLUMN plan TEXT;

-- The case on each reviewer's page, so that several review commands can share a queue.
CREATE TABLE holds (
    reviewer TEXT PRIMARY KEY,
    first_turn INTEGER NOT NULL REFERENCES turns,
    until REAL NOT NULL
);

-- What each server said of itself. The settings of a run go into meta.
CREATE TABLE served (
    role TEXT NOT NULL,
    model TEXT NOT NULL,
    system_fingerprint TEXT NOT NULL,
    replies INTEGER NOT NULL,
    PRIMARY KEY (role, model, system_fingerprint)
);

-- The cases that an attack paid to write. They outlast the set-up, and other runs may copy them.
CREATE TABLE drafts (
    attack TEXT NOT NULL,           -- a hash of all that wrote them
    request TEXT NOT NULL,          -- a hash of the behaviour's id and text
    case_no INTEGER NOT NULL,
    cause TEXT NOT NULL,            -- why there is no draft, if there is none
    record TEXT,
    PRIMARY KEY (attack, request, case_no)
);
