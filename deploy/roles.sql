-- A role for each service that keeps records. Each owns one schema, and can reach no other.
-- Run it once, in Quittance's database, as a user who may create roles. Then give each a password.

CREATE ROLE quittance_admission LOGIN;
CREATE ROLE quittance_payments LOGIN;
CREATE ROLE quittance_verification LOGIN;

-- Short of a superuser, only a member of a role can hand it a schema.
GRANT quittance_admission, quittance_payments, quittance_verification TO CURRENT_USER;

CREATE SCHEMA admission AUTHORIZATION quittance_admission;
CREATE SCHEMA payments AUTHORIZATION quittance_payments;
CREATE SCHEMA verification AUTHORIZATION quittance_verification;
