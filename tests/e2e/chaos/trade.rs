//! The buyers and sellers, and the deals that they make.

use std::time::Duration;

use quittance_formats::Digest;
use quittance_proto::{
    admission::v1::{self as admission, IssueGrantRequest},
    common::v1::Rail,
    convert::duration,
};
use rand::RngExt;
use tokio::time::{sleep, timeout};
use tonic::Code;

use crate::harness::{Call, Client, Deployment, Order, PATIENCE, Plan, Purchase, Reply, Seller};

/// Each is paid into the account of its own name. Only the last is registered as idempotent.
pub const SELLERS: [&str; 3] = ["plain", "grpc", "idempotent"];
/// The first runs out of money part of the way through, and the second buys under a grant that does.
pub const PAYERS: [&str; 8] = ["poor", "capped", "ann", "ben", "cat", "dan", "eve", "fay"];
const GRANT_PRICE: i64 = 50;
const SELLER_TIMEOUT: Duration = Duration::from_secs(2);

/// What a seller does with a call, which it tells from the call's number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Conduct {
    Delivers { cost: Option<i64> },
    DeliversWrongly,
    Fails,
    BreaksOff,
    Hangs,
}

impl Conduct {
    pub fn for_call(number: u64) -> Self {
        match number % 211 {
            0..20 => Self::DeliversWrongly,
            20..26 => Self::Fails,
            26..28 => Self::BreaksOff,
            28 => Self::Hangs,
            cost @ 29..110 => Self::Delivers { cost: i64::try_from(cost - 29).ok() },
            _ => Self::Delivers { cost: None },
        }
    }
}

pub fn number_of(call: &Call) -> u64 {
    call.arguments.parse().unwrap()
}

fn goods(number: u64) -> String {
    format!(r#"{{"goods":{number}}}"#)
}

fn serve(call: &Call) -> Reply {
    let number = number_of(call);
    let reply = Reply::json(goods(number));
    match Conduct::for_call(number) {
        Conduct::Delivers { cost } => cost.into_iter().fold(reply, Reply::cost),
        Conduct::DeliversWrongly => Reply::json("\"something else\""),
        Conduct::Fails => reply.status(500),
        Conduct::BreaksOff => reply.then_cut(),
        Conduct::Hangs => reply.then_hang(),
    }
}

/// One purchase that a buyer sets out to make.
#[derive(Clone, Copy, Debug)]
pub struct Deal {
    pub number: u64,
    pub payer: &'static str,
    pub seller: usize,
    pub price: i64,
    pub is_prepaid: bool,
    /// The buyer hangs up, and asks for the ending only when all is over.
    hangs_up: bool,
    /// The buyer sends the request twice at once.
    is_doubled: bool,
}

impl Deal {
    pub fn draw(number: u64, rng: &mut impl RngExt) -> Self {
        let deal = Self {
            number,
            payer: PAYERS[rng.random_range(0..PAYERS.len())],
            seller: rng.random_range(0..SELLERS.len()),
            price: rng.random_range(1..100),
            is_prepaid: rng.random_bool(0.05),
            hangs_up: rng.random_bool(0.02),
            is_doubled: rng.random_bool(0.03),
        };
        if deal.is_granted() {
            Self { seller: 0, price: GRANT_PRICE, is_prepaid: false, ..deal }
        } else {
            deal
        }
    }

    pub fn is_granted(&self) -> bool {
        self.payer == PAYERS[1]
    }

    /// Whether the buyer pays only for the right goods.
    pub fn has_digest(&self) -> bool {
        !self.is_granted() && !self.is_prepaid
    }

    pub fn goods(&self) -> String {
        goods(self.number)
    }
}

pub struct Bazaar {
    pub deployment: Deployment,
    pub sellers: [Seller; 3],
    /// What the poor payer starts with, and the grant's cap.
    pub scarce_funds: i64,
    replicas: Vec<Client>,
    grant: String,
}

impl Bazaar {
    pub async fn open(plan: Plan, calls: u64) -> Self {
        let (deployment, sellers) = (plan.start().await, [Seller::http(), Seller::grpc(), Seller::http()]);
        let scarce_funds = 3 * i64::try_from(calls).unwrap();
        for (name, seller) in SELLERS.into_iter().zip(&sellers) {
            seller.script(serve);
            deployment.open_account(name, 0).await;
            let (payee, idempotent, timeout) =
                (name.into(), name == "idempotent", Some(duration(SELLER_TIMEOUT)));
            deployment
                .register(admission::Seller { payee, idempotent, timeout, ..seller.listing(name) })
                .await;
        }
        for payer in PAYERS {
            deployment.open_account(payer, Self::opening_balance(payer, scarce_funds)).await;
        }
        let granted =
            Order::new("grant").payer(PAYERS[1]).seller(SELLERS[0]).price(GRANT_PRICE).unconstrained();
        let grant = deployment
            .issue(IssueGrantRequest { max_total: Some(scarce_funds), ..granted.grant(i32::MAX) })
            .await;
        let replicas = (0..deployment.replica_count()).map(|index| deployment.via(index)).collect();
        Self { deployment, sellers, scarce_funds, replicas, grant }
    }

    pub fn opening_balance(payer: &str, scarce_funds: i64) -> i64 {
        if payer == PAYERS[0] { scarce_funds } else { 100 * scarce_funds }
    }

    fn order(&self, deal: &Deal) -> Order {
        let order = Order::new(deal.number).seller(SELLERS[deal.seller]).arguments(deal.number);
        let order = order.payer(deal.payer).price(deal.price).wait(Duration::from_secs(5));
        match deal {
            _ if deal.is_granted() => order.under(&[&self.grant]),
            Deal { is_prepaid: true, .. } => order.unconstrained().rail(Rail::PrepaidFinal),
            _ => order.expecting(Digest::of(deal.goods())),
        }
    }

    /// Makes the deal, and returns what the buyer was told, if it stayed to hear.
    pub async fn trade(&self, deal: Deal) -> (Deal, Option<Purchase>) {
        if deal.hangs_up {
            let _ = timeout(Duration::from_millis(deal.number % 50), self.insist(&deal, 0)).await;
            return (deal, None);
        }
        if !deal.is_doubled {
            return (deal, Some(self.insist(&deal, 0).await));
        }
        let (first, second) = futures::join!(self.insist(&deal, 0), self.insist(&deal, 1));
        assert_eq!(first, second);
        (deal, Some(first))
    }

    /// Repeats the request, on one replica after another, until it has an ending.
    pub async fn insist(&self, deal: &Deal, offset: usize) -> Purchase {
        let replicas =
            self.replicas.iter().cycle().skip((usize::try_from(deal.number).unwrap() + offset) % 2);
        let attempts = async {
            for replica in replicas {
                match replica.invoke(self.order(deal)).await {
                    Ok(purchase) if purchase.operation.ending.is_some() => return purchase,
                    Ok(_) => {}
                    // A refusal of ours has details, and only overload or a lost database may cause one.
                    Err(status) if status.details().is_empty() || status.code() == Code::Unavailable => {
                        sleep(Duration::from_millis(100)).await;
                    }
                    Err(status) => panic!("{deal:?} was refused: {status}"),
                }
            }
            unreachable!("the replicas never run out")
        };
        timeout(2 * PATIENCE, attempts).await.unwrap_or_else(|_| panic!("{deal:?} never ended"))
    }
}
