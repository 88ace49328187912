//! A property: no chain of delegations allows a call that its root would refuse.
//!
//! Holders change their grants at random, for better or worse, and sign the result. The chains that
//! verify then make calls against the real books. Each call that gets in is made again in a second
//! set of books, under the root alone, where it must get in too, and on the same terms.

use std::time::Duration;

use quittance_admission::domain::{Admit, Answer, Command, GrantUse, Request, Stage, Terms};
use quittance_formats::{
    Digest, OperationId, Rail, State, Timestamp, UserId,
    constraint::Constraint,
    grant::{Chain, Grant, Holder},
    json::Canonical,
    keys::Sign,
};
use quittance_runtime::working_set::Keyed;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus as Chance};

use crate::{
    market::{self, name},
    rows::Rows,
    services::KEY,
};

const TOOLS: [&str; 3] = ["report", "search", "erase"];
const LAST_SECOND: i64 = 20;

#[test]
fn no_chain_allows_a_call_that_its_root_would_refuse() {
    let (mut refused_links, mut deep_calls) = (0, 0);
    for seed in 0..150 {
        let chance = &mut Chance::seed_from_u64(seed);
        let mut chains = vec![Chain::decode(&root(chance).sign(&*KEY)).unwrap()];
        for _ in 0..12 {
            let parent = &chains[chance.random_range(..chains.len())];
            let token = format!("{parent}~{}", mutate(parent.leaf(), chance).sign(&*KEY));
            let chain = Chain::decode(&token).unwrap();
            match chain.verify(&KEY.published()) {
                Ok(()) => chains.push(chain),
                Err(_) => refused_links += 1,
            }
        }

        let (mut delegated, mut alone) = (books(), books());
        for number in 0..40 {
            let (chain, call) = (&chains[chance.random_range(..chains.len())], Call::random(number, chance));
            let Some((state, terms)) = call.make(chain, &mut delegated) else { continue };
            // A call that waits for an approver takes no budget, so it must take none from the root either.
            let mut scratch = Rows { budgets: alone.budgets.clone(), ..books() };
            let books = if state == State::ApprovalRequired { &mut scratch } else { &mut alone };
            let (root_state, root_terms) = call
                .make(&chains[0], books)
                .unwrap_or_else(|| panic!("seed {seed}: the root refuses {call:?}"));
            assert!(
                state == root_state || state == State::ApprovalRequired,
                "seed {seed}: it evades approval"
            );
            assert_eq!(terms, root_terms, "seed {seed}");
            deep_calls += usize::from(chain.delegations.len() > 1);
        }
    }
    assert!(refused_links > 300 && deep_calls > 50, "{refused_links} refusals, {deep_calls} deep calls");
}

fn books() -> Rows {
    let sellers = ["acme", "other"].map(|id| market::seller(id, false));
    Rows { sellers: sellers.map(|seller| (seller.key(), seller.into())).into(), ..Rows::default() }
}

fn root(chance: &mut Chance) -> Grant {
    Grant {
        tenant: name("market"),
        request_id: name("root"),
        payer: name("alice"),
        seller: name("acme"),
        tools: TOOLS[..2].iter().map(|tool| name(tool)).collect(),
        rail: Rail::ReversibleHold,
        currency: name("USD"),
        price: 100.into(),
        max_total: chance.random_range(300..1500_u32).into(),
        max_invocations: chance.random_range(3..15),
        expires_at: chance.random_range(LAST_SECOND / 2..LAST_SECOND),
        constraints: (0..chance.random_range(0..=3)).map(|_| constraint(chance)).collect(),
        holder: Some(Holder { key: KEY.public_key(), max_depth: 4 }),
        issued_by: None,
        parent: None,
    }
}

fn constraint(chance: &mut Chance) -> Constraint {
    let number = chance.random_range(0..3);
    let (tag, value) = match chance.random_range(0..5) {
        0 => ("output_digest_sha256", Digest::of(format!("{number}")).to_string()),
        1 => ("max_args_size", (12 + 4 * number).to_string()),
        2 => ("require_approval_above", format!(r#"{{"threshold_units":{}}}"#, 99 + number)),
        _ => {
            let values = Vec::from_iter((0..3).filter(|_| chance.random_bool(0.8)));
            ("argument_one_of", format!(r#"{{"pointer":"/{}","values":{values:?}}}"#, ["a", "b"][number % 2]))
        }
    };
    Constraint::from_parts(tag, &value).unwrap()
}

fn mutate(parent: &Grant, chance: &mut Chance) -> Grant {
    let holder =
        parent.holder.map(|holder| Holder { max_depth: holder.max_depth.saturating_sub(1), ..holder });
    let request_id = name(&chance.random::<u32>().to_string());
    let mut child = Grant { request_id, holder, parent: Some(parent.id()), ..parent.clone() };
    for _ in 0..chance.random_range(0..=2) {
        let place = chance.random_range(..child.constraints.len().max(1));
        match chance.random_range(0..12) {
            0 => child.max_total = chance.random_range(0..2000_u32).into(),
            1 => child.max_invocations = chance.random_range(0..20),
            2 => child.expires_at = chance.random_range(0..=LAST_SECOND),
            3 => {
                child.tools =
                    TOOLS.iter().filter(|_| chance.random_bool(0.5)).map(|tool| name(tool)).collect()
            }
            4 => child.price = chance.random_range(99..=101_u32).into(),
            5 => child.payer = name("carol"),
            6 => child.seller = name("other"),
            7 => child.rail = Rail::PrepaidFinal,
            8 if !child.constraints.is_empty() => drop(child.constraints.remove(place)),
            9 if !child.constraints.is_empty() => child.constraints[place] = constraint(chance),
            _ => child.constraints.push(constraint(chance)),
        }
    }
    child
}

#[derive(Debug)]
struct Call {
    id: OperationId,
    seller: &'static str,
    tool: &'static str,
    arguments: String,
    at: Timestamp,
}

impl Call {
    fn random(number: u8, chance: &mut Chance) -> Self {
        let [a, b] = [(); 2].map(|()| chance.random_range(0..3));
        let padding = if chance.random_bool(0.3) { r#","c":0"# } else { "" };
        Self {
            id: OperationId::named([number]),
            seller: if chance.random_bool(0.9) { "acme" } else { "other" },
            tool: TOOLS[chance.random_range(..TOOLS.len())],
            arguments: format!(r#"{{"a":{a},"b":{b}{padding}}}"#),
            at: Timestamp::from_seconds(chance.random_range(0..LAST_SECOND)),
        }
    }

    /// How far the call got, and on what terms, unless it was refused.
    fn make(&self, chain: &Chain, books: &mut Rows) -> Option<(State, Terms)> {
        let (seller, tool, arguments) =
            (name(self.seller), name(self.tool), Canonical::parse(&self.arguments).unwrap());
        let grant = Some(chain.leaf()).filter(|grant| grant.covers(&seller, &tool))?;
        let request = Request {
            tenant: grant.tenant.clone(),
            request_id: name(&self.id.to_string()),
            seller,
            tool,
            arguments: arguments.digest(),
            terms: Terms::of(grant),
            grant: Some(GrantUse::of(chain)),
            max_price: None,
            must_prepay: false,
            requested_by: UserId::of_principal("holder"),
            is_limited: false,
            reference: None,
        };
        let mut terms = request.terms.clone();
        terms.constraints.retain(Constraint::is_delivery);
        let (lease, approval_timeout) = (Duration::from_secs(1), Duration::from_secs(1));
        let admit = Admit {
            id: self.id,
            request: request.into(),
            arguments,
            stage: Stage::Whole,
            lease,
            approval_timeout,
            outline: None,
            longest_hold: lease,
            delivery_secret: quittance_formats::Hex([9; 16]),
        };
        let Answer::Admitted(operation) = books.commit(&Command::Admit(admit), self.at) else {
            panic!("{self:?} was not stored")
        };
        operation.outcome().is_none().then(|| (operation.state(), terms))
    }
}
