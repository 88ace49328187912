-- The digest and schema checks of paid calls. One is written for every call, so it has one small row and no index.
CREATE TABLE deliveries (
    tenant NAME NOT NULL,
    id NAME NOT NULL,
    requested_by NAME NOT NULL,
    verified BIGINT NOT NULL,
    schema_id NAME,
    body BYTES NOT NULL,
    revocation BYTES,
    PRIMARY KEY (tenant, id)
) CLUSTERED;

-- The files of problems and their cases, modules, and attested documents.
CREATE TABLE blobs (
    tenant NAME NOT NULL,
    content_hash NAME NOT NULL,
    content BYTES NOT NULL,
    PRIMARY KEY (tenant, content_hash)
);

-- Each holds its contract. The numbers make the second of two racing publishers start again.
CREATE TABLE revisions (
    tenant NAME NOT NULL,
    id NAME NOT NULL,
    slug NAME NOT NULL,
    number BIGINT NOT NULL,
    contract_id NAME NOT NULL,
    contract_version BIGINT NOT NULL,
    terms_hash NAME NOT NULL,
    edition_hash NAME NOT NULL,
    is_sealed BIGINT NOT NULL,
    body BYTES NOT NULL,
    PRIMARY KEY (tenant, id),
    UNIQUE (tenant, slug, number)
);
CREATE INDEX revisions_by_content ON revisions (tenant, slug, terms_hash, edition_hash);
CREATE INDEX revisions_by_contract ON revisions (tenant, contract_id, is_sealed);

CREATE TABLE implementations (
    tenant NAME NOT NULL,
    id NAME NOT NULL,
    contract_id NAME NOT NULL,
    stage_key NAME NOT NULL,
    version BIGINT NOT NULL,
    body BYTES NOT NULL,
    PRIMARY KEY (tenant, id),
    UNIQUE (tenant, contract_id, stage_key, version)
);

CREATE TABLE submissions (
    tenant NAME NOT NULL,
    id NAME NOT NULL,
    user_id NAME NOT NULL,
    request_id NAME NOT NULL,
    revision_id NAME NOT NULL,
    attempt_id NAME NOT NULL,
    -- Counts a user's submissions to a revision that limits them, so that racing replicas conflict.
    ordinal BIGINT,
    is_delivery BIGINT NOT NULL,
    body BYTES NOT NULL,
    PRIMARY KEY (tenant, id),
    UNIQUE (tenant, user_id, request_id)
);
CREATE INDEX submissions_by_revision ON submissions (tenant, revision_id, id);
CREATE UNIQUE INDEX submissions_counted ON submissions (tenant, revision_id, user_id, ordinal)
    WHERE ordinal IS NOT NULL;

CREATE TABLE artifacts (
    tenant NAME NOT NULL,
    submission_id NAME NOT NULL,
    role NAME NOT NULL,
    content BYTES NOT NULL,
    PRIMARY KEY (tenant, submission_id, role)
);

CREATE TABLE runs (
    tenant NAME NOT NULL,
    id NAME NOT NULL,
    submission_id NAME NOT NULL,
    revision_id NAME NOT NULL,
    is_public BIGINT NOT NULL,
    -- The paid call or the bounty, and the list of its buyers, if the work is for sale.
    operation_id NAME,
    buyers NAME,
    -- For the output of a paid call, the list of users whom it concerns.
    parties NAME,
    -- 0 queued, 1 running, 2 finished.
    status BIGINT NOT NULL CHECK (status BETWEEN 0 AND 2),
    result NAME CHECK ((result IS NOT NULL) = (status = 2)),
    -- An integer that sorts as the score does.
    score BIGINT CHECK (score IS NULL OR result = 'verified'),
    -- Before this time, the two columns above match no filter of the public's.
    sealed_until BIGINT NOT NULL,
    -- Lists of ids, each between spaces.
    implementations NAME NOT NULL,
    awaiting NAME,
    -- The queue: a lease, a deadline or "now". An open run always has one, so every run finishes.
    due_at BIGINT CHECK ((due_at IS NULL) = (status = 2)),
    body BYTES NOT NULL,
    revocation BYTES CHECK (revocation IS NULL OR status = 2),
    -- One line of JSON for each.
    redactions TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (tenant, id)
);
CREATE INDEX runs_by_submission ON runs (tenant, submission_id, id);
CREATE INDEX runs_by_revision ON runs (tenant, revision_id, id);
CREATE INDEX runs_due ON runs (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX runs_awaiting ON runs (tenant, id) WHERE awaiting IS NOT NULL;
CREATE INDEX runs_public ON runs (id) WHERE is_public = 1;

CREATE TABLE reruns (
    tenant NAME NOT NULL,
    submission_id NAME NOT NULL,
    request_id NAME NOT NULL,
    run_id NAME NOT NULL,
    PRIMARY KEY (tenant, submission_id, request_id)
) CLUSTERED;

CREATE TABLE bounties (
    tenant NAME NOT NULL,
    id NAME NOT NULL,
    body BYTES NOT NULL,
    PRIMARY KEY (tenant, id)
) CLUSTERED;

-- The submissions that compete for a bounty. A withdrawal takes one out.
CREATE TABLE entries (
    tenant NAME NOT NULL,
    bounty_id NAME NOT NULL,
    submission_id NAME NOT NULL,
    payee NAME NOT NULL,
    made_at BIGINT NOT NULL,
    PRIMARY KEY (tenant, bounty_id, submission_id)
) CLUSTERED;

-- The deliveries and entries that have been paid for.
CREATE TABLE paid (
    tenant NAME NOT NULL,
    submission_id NAME NOT NULL,
    paid_at BIGINT NOT NULL,
    PRIMARY KEY (tenant, submission_id)
) CLUSTERED;

-- Revocations that admission has yet to act on.
CREATE TABLE notices (
    tenant NAME NOT NULL,
    run_id NAME NOT NULL,
    operation_id NAME NOT NULL,
    due_at BIGINT NOT NULL,
    PRIMARY KEY (tenant, run_id)
) CLUSTERED;
CREATE INDEX notices_due ON notices (due_at);

-- One copy for each stage, never shared, so that a redaction erases all there is.
CREATE TABLE logs (
    tenant NAME NOT NULL,
    run_id NAME NOT NULL,
    stage_key NAME NOT NULL,
    content BYTES NOT NULL,
    PRIMARY KEY (tenant, run_id, stage_key)
);

-- A run is never deleted and never goes backwards. Once finished, it can only be revoked, once, and
-- gain redactions.
-- sqlite
CREATE TRIGGER runs_are_kept BEFORE DELETE ON runs
BEGIN SELECT RAISE(ABORT, 'a run is immutable'); END;
CREATE TRIGGER deliveries_are_kept BEFORE DELETE ON deliveries
BEGIN SELECT RAISE(ABORT, 'a run is immutable'); END;

CREATE TRIGGER runs_go_forward
BEFORE UPDATE OF tenant, id, submission_id, revision_id, is_public, operation_id, buyers, parties, status,
    result, score, sealed_until, implementations, awaiting, due_at, body ON runs
WHEN OLD.status = 2 OR NEW.status < OLD.status
BEGIN SELECT RAISE(ABORT, 'a run is immutable'); END;
CREATE TRIGGER deliveries_are_finished BEFORE UPDATE OF tenant, id, requested_by, verified, schema_id, body ON deliveries
BEGIN SELECT RAISE(ABORT, 'a run is immutable'); END;

CREATE TRIGGER runs_are_revoked_once BEFORE UPDATE OF revocation ON runs WHEN OLD.revocation IS NOT NULL
BEGIN SELECT RAISE(ABORT, 'a run is immutable'); END;
CREATE TRIGGER deliveries_are_revoked_once BEFORE UPDATE OF revocation ON deliveries
WHEN OLD.revocation IS NOT NULL
BEGIN SELECT RAISE(ABORT, 'a run is immutable'); END;

CREATE TRIGGER redactions_are_appended BEFORE UPDATE OF redactions ON runs
WHEN substr(NEW.redactions, 1, length(OLD.redactions)) <> OLD.redactions
BEGIN SELECT RAISE(ABORT, 'a run is immutable'); END;
CREATE TRIGGER logs_are_not_edited BEFORE UPDATE ON logs
BEGIN SELECT RAISE(ABORT, 'a run is immutable'); END;
-- postgres
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS
$$ BEGIN RAISE EXCEPTION 'a run is immutable'; END $$;

CREATE TRIGGER runs_are_kept BEFORE DELETE OR TRUNCATE ON runs EXECUTE FUNCTION refuse();
CREATE TRIGGER deliveries_are_kept BEFORE DELETE OR TRUNCATE ON deliveries EXECUTE FUNCTION refuse();

CREATE TRIGGER runs_go_forward
BEFORE UPDATE OF tenant, id, submission_id, revision_id, is_public, operation_id, buyers, parties, status,
    result, score, sealed_until, implementations, awaiting, due_at, body ON runs
FOR EACH ROW WHEN (OLD.status = 2 OR NEW.status < OLD.status) EXECUTE FUNCTION refuse();
CREATE TRIGGER deliveries_are_finished BEFORE UPDATE OF tenant, id, requested_by, verified, schema_id, body ON deliveries
EXECUTE FUNCTION refuse();

CREATE TRIGGER runs_are_revoked_once BEFORE UPDATE OF revocation ON runs
FOR EACH ROW WHEN (OLD.revocation IS NOT NULL) EXECUTE FUNCTION refuse();
CREATE TRIGGER deliveries_are_revoked_once BEFORE UPDATE OF revocation ON deliveries
FOR EACH ROW WHEN (OLD.revocation IS NOT NULL) EXECUTE FUNCTION refuse();

CREATE TRIGGER redactions_are_appended BEFORE UPDATE OF redactions ON runs
FOR EACH ROW WHEN (NOT starts_with(NEW.redactions, OLD.redactions)) EXECUTE FUNCTION refuse();
CREATE TRIGGER logs_are_not_edited BEFORE UPDATE ON logs EXECUTE FUNCTION refuse();
