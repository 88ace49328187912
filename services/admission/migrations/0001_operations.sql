CREATE TABLE sellers (
    tenant NAME NOT NULL,
    id NAME NOT NULL,
    payee NAME NOT NULL,
    body BYTES NOT NULL,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX sellers_by_payee ON sellers (tenant, payee, id);

-- Sellers' secrets, which no operation holds a copy of.
CREATE TABLE credentials (
    tenant NAME NOT NULL,
    id NAME NOT NULL,
    seller NAME NOT NULL,
    -- When the seller stopped referring to them. Its open calls still do.
    retired_at BIGINT,
    body BYTES NOT NULL,
    PRIMARY KEY (tenant, id)
);

-- A tenant with a row here is paused.
CREATE TABLE brakes (
    tenant NAME NOT NULL PRIMARY KEY
) CLUSTERED;

CREATE TABLE budgets (
    tenant NAME NOT NULL,
    grant_id NAME NOT NULL,
    body BYTES NOT NULL,
    PRIMARY KEY (tenant, grant_id)
) CLUSTERED;

CREATE TABLE listings (
    tenant NAME NOT NULL,
    id NAME NOT NULL,
    seller NAME NOT NULL,
    body BYTES NOT NULL,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX listings_by_seller ON listings (tenant, seller, id);

CREATE TABLE purchases (
    tenant NAME NOT NULL,
    id NAME NOT NULL,
    body BYTES NOT NULL,
    PRIMARY KEY (tenant, id)
) CLUSTERED;

CREATE TABLE operations (
    tenant NAME NOT NULL,
    id NAME NOT NULL,
    request_id NAME NOT NULL,
    payer NAME NOT NULL,
    seller NAME NOT NULL,
    -- The requester, if it may read only its own operations.
    limited_user NAME,
    reference NAME,
    version BIGINT NOT NULL,
    state BIGINT NOT NULL,
    stuck BIGINT NOT NULL,
    awaits_delivery BIGINT NOT NULL,
    due_at BIGINT,
    ended_at BIGINT,
    -- Set when a sampled call parks, so that whoever resumes it goes on in its trace.
    traceparent NAME,
    body BYTES NOT NULL,
    PRIMARY KEY (tenant, id),
    -- An operation that is not due at any time would never end.
    CHECK ((due_at IS NULL) <> (ended_at IS NULL))
);
-- The request id comes before the payer, so that time-ordered ids are written side by side.
-- The tenant and the payer are one term, so that no planner can serve a lookup from the next two indexes.
CREATE UNIQUE INDEX operations_by_request ON operations (request_id, (tenant || ' ' || payer));
CREATE INDEX operations_by_payer ON operations (tenant, payer, id);
CREATE INDEX operations_by_seller ON operations (tenant, seller, id);
CREATE INDEX operations_by_user ON operations (tenant, limited_user, id) WHERE limited_user IS NOT NULL;
CREATE INDEX operations_by_ending ON operations (tenant, state, id) WHERE ended_at IS NOT NULL;
CREATE INDEX operations_by_reference ON operations (tenant, reference, id) WHERE reference IS NOT NULL;
CREATE INDEX operations_stuck ON operations (tenant, id) WHERE stuck = 1;
CREATE INDEX operations_due ON operations (due_at) WHERE due_at IS NOT NULL;

-- The operations whose deciding runs were revoked later.
CREATE TABLE revoked_runs (
    tenant NAME NOT NULL,
    operation_id NAME NOT NULL,
    version BIGINT NOT NULL,
    PRIMARY KEY (tenant, operation_id)
) CLUSTERED;

-- Arguments (kind 0) and outputs (kind 1), until retention or erasure deletes them.
CREATE TABLE payloads (
    operation_id NAME NOT NULL,
    kind BIGINT NOT NULL,
    tenant NAME NOT NULL,
    content BYTES NOT NULL,
    PRIMARY KEY (operation_id, kind)
);

CREATE TABLE receipts (
    operation_id NAME NOT NULL PRIMARY KEY,
    -- One Zstandard frame, with the dictionary in `store::receipts`.
    packed BYTES NOT NULL
);

-- postgres
-- Compressing a large output would take longer than the rest of its call.
ALTER TABLE payloads ALTER COLUMN content SET STORAGE EXTERNAL;
-- both

-- One row for each commit, naming the operations that it changed, until they are moved to their feeds.
CREATE TABLE changes (
    body BYTES NOT NULL
);

CREATE TABLE feeds (
    tenant NAME NOT NULL PRIMARY KEY,
    body BYTES NOT NULL
) CLUSTERED;

-- A run of a feed's changes, under the position of its last. Positions count from 1, and have no gaps.
CREATE TABLE feed_pages (
    tenant NAME NOT NULL,
    last_position BIGINT NOT NULL,
    body BYTES NOT NULL,
    PRIMARY KEY (tenant, last_position)
);
