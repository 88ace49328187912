//! What to do about a service's refusal, in the command line's terms.

use std::path::Path;

use tonic::Code;
use tonic_types::ErrorInfo;

use crate::kind::KINDS;

/// Returns nothing for the few refusals whose message already has the remedy.
pub fn advice(code: Code, info: &ErrorInfo, command: &str, config: &Path) -> Option<String> {
    let detail = |key| info.metadata.get(key).map_or("", String::as_str);
    if let Some(remedy) = remedy(&info.reason) {
        return Some(remedy.into());
    }
    Some(match code {
        Code::Unauthenticated => {
            format!("check `token`, or the certificate under `[tls]`, in {}", config.display())
        }
        Code::PermissionDenied if info.reason == "ROLE_REQUIRED" => format!(
            "give --config the token of a principal with that role; \
             `quittance principal add NAME --role {}` makes one",
            detail("roles").split(' ').next().unwrap_or_default()
        ),
        Code::PermissionDenied => "run it as someone who may, with another --config or with --as".into(),
        Code::InvalidArgument => format!(
            "correct {}; `quittance {command} --help` describes the options",
            option_for(detail("field")).unwrap_or("the command")
        ),
        Code::NotFound => {
            let noun = match info.reason.as_str() {
                "OPERATION_NOT_FOUND" if command.starts_with("bounty") => "bounty",
                "OPERATION_NOT_FOUND" => "operation",
                _ => detail("kind"),
            };
            match KINDS.iter().find(|kind| noun.ends_with(kind.noun)) {
                Some(kind) => kind.where_to_look(),
                None if noun.contains("stage") => {
                    "`quittance run show` lists a run's stages, and which of them left a log".into()
                }
                None if noun.contains("role") => "`quittance submission show` lists its roles".into(),
                None => "`quittance problem show` lists a revision's files and implementations".into(),
            }
        }
        Code::AlreadyExists => "repeat the first request exactly, or use a new --request-id".into(),
        Code::Unavailable | Code::ResourceExhausted | Code::DeadlineExceeded => {
            "run the command again shortly; `quittance status` shows how things stand".into()
        }
        Code::Internal | Code::DataLoss => "read the service's log, and run `quittance audit`".into(),
        _ => return None,
    })
}

fn remedy(reason: &str) -> Option<&'static str> {
    Some(match reason {
        "ACCOUNT_NOT_FOUND" => "`quittance account list` shows the accounts, and `account create` opens one",
        "ACCOUNT_EXISTS" => "an account keeps its currency, so choose another name",
        "INSUFFICIENT_FUNDS" => "ask for less, or record a deposit with `quittance account deposit`",
        "CURRENCY_FULL" => "deposit less, or record the withdrawals first",
        "CURRENCY_NOT_FOR_CARDS" => "put the card on an account in one of those currencies",
        "HOLD_NOT_FOUND" => "`quittance hold list` shows the holds; a call that was refused early has none",
        "TRANSFER_NOT_FOUND" | "NOT_A_PAYOUT" => {
            "`quittance transfer list` shows each one's kind and request id"
        }

        "SELLER_NOT_FOUND" => "`quittance seller list` shows the sellers",
        "SELLER_EXISTS" => "change it with `quittance seller update`, or add --replace",
        "PAUSED" => "once it is resumed, run the command again",
        "SELLER_PAUSED" => "once the seller is resumed, run the command again",

        "OPERATION_OPEN" | "NOT_STUCK" => "`quittance operation wait` follows it to its ending",
        "TOO_LATE_TO_CANCEL" => "once it has ended, `quittance refund` gives back what it charged",
        "OUTPUT_WITHHELD" => {
            "`quittance operation show` says why; an arbiter can use `operation read-denied`"
        }
        "OUTPUT_DELETED" => "buy it again, or use `quittance finding recover` if it was a finding",
        "NO_DENIED_OUTPUT" | "ALREADY_DECIDED" | "NO_LONGER_WAITING" => {
            "`quittance operation show` says what became of it"
        }
        "UNKNOWN_DELIVERY_TOKEN" | "ALREADY_DELIVERED" | "DELIVERY_TOO_LATE" => {
            "check that the token is this call's; `quittance operation list` shows how your calls stand"
        }
        "UNKNOWN_CURSOR" => "watch with --from-start, or with no --cursor",

        "APPROVAL_NOT_FOUND" | "OTHER_PROPOSAL" => "`quittance approval list` shows the calls that wait",
        "OWN_REQUEST" => "have someone else decide, with their own --config or with --as",
        "NO_MATCHING_GRANT" => "`quittance grant show` names a grant's seller and tools",
        "UNTRUSTED_GRANT" | "INVALID_DELEGATION" => "ask its issuer for a new grant",
        "HOLDER_PROOF_REQUIRED" | "INVALID_HOLDER_PROOF" => "give the holder's secret key with --key",
        "UNKNOWN_NONCE" => "give the --request-id and --payer of the --preflight that printed this nonce",

        "LISTING_NOT_FOUND" => "`quittance finding list` shows the listings",
        "UNTRUSTED_LISTING" => "give --key the secret half of the listing key in `quittance seller show`",
        "PURCHASE_NOT_FOUND" => "give the id of the call that paid for it, from `quittance operation list`",

        "INVALID_PROBLEM" | "CONFORMANCE_FAILED" => {
            "mend the folder; `quittance problem check` tries it with no server"
        }
        "SEALED" => "`quittance problem show` says when it is released",
        "UNPAID" => "`quittance run show` gives what may be seen until it is paid for",
        "NOT_ASSIGNED" | "STAGE_NOT_OPEN" | "ALREADY_ANSWERED" => {
            "`quittance run list --awaiting-me` shows the runs that wait for you"
        }
        "RUN_NOT_FINISHED" => "`quittance run show --wait` follows it to its end",
        "BOUNTY_CLOSED" | "BOUNTY_ON_OTHER_REVISION" => {
            "`quittance bounty list` shows the bounties and their revisions"
        }
        "TOO_MANY_SUBMISSIONS" | "SUBMISSION_SOLD" => "`quittance submission list` shows your submissions",
        "SUBMISSION_WITHDRAWN" => "hand the work in again with `quittance submit`",
        "SUBMISSION_IS_DELIVERY" => "`quittance operation output` prints a call's paid output",
        _ => return None,
    })
}

/// The option that fills a field of a request, where their names differ.
fn option_for(field: &str) -> Option<&'static str> {
    Some(match field {
        "update_mask" => "--clear",
        "execution_nonce" => "--nonce",
        "delivery_token" => "--token",
        "expire_time" => "--expires-at or --expires-in",
        "open_for" => "--deadline",
        "seller.transforms" => "--redact or --remove",
        _ => return None,
    })
}
