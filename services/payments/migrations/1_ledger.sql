CREATE TABLE accounts (
    tenant NAME NOT NULL,
    account_id NAME NOT NULL,
    currency NAME NOT NULL,
    available BIGINT NOT NULL CHECK (available BETWEEN -9007199254740991 AND 9007199254740991),
    held BIGINT NOT NULL CHECK (held BETWEEN 0 AND 9007199254740991),
    body BYTES NOT NULL,
    PRIMARY KEY (tenant, account_id),
    CONSTRAINT no_overdraft CHECK (available >= 0 OR account_id = 'clearing:' || currency)
) CLUSTERED;

CREATE INDEX accounts_by_currency ON accounts (tenant, currency, account_id);

-- postgres
-- Room for a row's next version in its own page, so that a new balance touches no index.
ALTER TABLE accounts SET (fillfactor = 50);
-- both

CREATE TABLE holds (
    tenant NAME NOT NULL,
    hold_id NAME NOT NULL,
    state BIGINT NOT NULL,
    due_at BIGINT,
    body BYTES NOT NULL,
    PRIMARY KEY (tenant, hold_id),
    CONSTRAINT only_open_holds_expire CHECK (due_at IS NULL OR state = 1)
) CLUSTERED;

CREATE INDEX holds_by_state ON holds (tenant, state, hold_id);
CREATE INDEX holds_by_due_at ON holds (due_at) WHERE due_at IS NOT NULL;

-- Ids are time-ordered and there is no index by account, so a commit writes only the last few pages,
-- however many accounts it touches. A statement is read by following `previous` or `previous_of_kind`.
-- The key also refuses a second ending of a hold, whose entries would have the ids of the first.
CREATE TABLE entries (
    tenant NAME NOT NULL,
    entry_id BYTES NOT NULL,
    account_id NAME NOT NULL,
    sequence BIGINT NOT NULL,
    available_change BIGINT NOT NULL,
    held_change BIGINT NOT NULL,
    available BIGINT NOT NULL,
    held BIGINT NOT NULL,
    previous BYTES,
    previous_of_kind BYTES,
    body BYTES NOT NULL,
    PRIMARY KEY (tenant, entry_id)
) CLUSTERED;

CREATE TABLE transfers (
    tenant NAME NOT NULL,
    account_id NAME NOT NULL,
    request_id NAME NOT NULL,
    body BYTES NOT NULL,
    PRIMARY KEY (tenant, account_id, request_id)
) CLUSTERED;
