CREATE TABLE accounts (
    tenant NAME NOT NULL,
    account_id NAME NOT NULL,
    currency NAME NOT NULL,
    available BIGINT NOT NULL CHECK (available BETWEEN -9007199254740991 AND 9007199254740991),
    held BIGINT NOT NULL CHECK (held BETWEEN 0 AND 9007199254740991),
    body BYTES NOT NULL,
    PRIMARY KEY (tenant, account_id),
    CONSTRAINT no_overdraft CHECK (
        available >= 0 OR account_id = 'clearing:' || currency OR account_id = 'clearing:stripe:' || currency
    )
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
    card_due_at BIGINT,
    body BYTES NOT NULL,
    PRIMARY KEY (tenant, hold_id),
    CONSTRAINT only_open_holds_expire CHECK (due_at IS NULL OR state = 1)
) CLUSTERED;

CREATE INDEX holds_by_state ON holds (tenant, state, hold_id);
CREATE INDEX holds_by_due_at ON holds (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX holds_by_card_due_at ON holds (tenant, card_due_at, state) WHERE card_due_at IS NOT NULL;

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

-- An account as it was after about every thousandth entry: where a statement starts for a time long past.
CREATE TABLE bookmarks (
    tenant NAME NOT NULL,
    account_id NAME NOT NULL,
    changed_at BIGINT NOT NULL,
    sequence BIGINT NOT NULL,
    body BYTES NOT NULL,
    PRIMARY KEY (tenant, account_id, changed_at, sequence)
) CLUSTERED;

CREATE TABLE cutoffs (
    tenant NAME NOT NULL PRIMARY KEY,
    body BYTES NOT NULL
) CLUSTERED;

CREATE TABLE transfers (
    tenant NAME NOT NULL,
    account_id NAME NOT NULL,
    request_id NAME NOT NULL,
    transfer_id NAME NOT NULL,
    created_at BIGINT NOT NULL,
    kind BIGINT NOT NULL,
    reference NAME,
    payout_state BIGINT,
    body BYTES NOT NULL,
    PRIMARY KEY (tenant, account_id, request_id)
);

-- Of two indexes that both fit, SQLite takes the later, so the most selective come last.
CREATE INDEX transfers_by_id ON transfers (tenant, transfer_id);
CREATE INDEX transfers_by_time ON transfers (tenant, created_at, transfer_id);
CREATE INDEX transfers_by_kind ON transfers (tenant, kind, created_at, transfer_id);
CREATE INDEX transfers_by_account ON transfers (tenant, account_id, created_at, transfer_id);
CREATE INDEX transfers_by_payout_state ON transfers (tenant, payout_state, created_at, transfer_id)
    WHERE payout_state IS NOT NULL;
CREATE INDEX transfers_by_reference ON transfers (tenant, reference, created_at, transfer_id)
    WHERE reference IS NOT NULL;
