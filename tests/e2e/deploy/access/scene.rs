//! A tenant with one record of each kind, callers of every sort, and requests that name those records.

use std::{collections::HashMap, ops::Deref, time::Duration};

use prost::Message;
use prost_reflect::{DynamicMessage, Kind, MessageDescriptor, Value};
use quittance_formats::{Digest, Hex, Rail, finding, keys::Sign};
use quittance_proto::{
    admission::v1::{
        GetGrantRequest, GetSellerRequest, Listing, OperationState, PublishListingRequest, Seller, Terms,
        get_grant_request,
    },
    verification::v1::{ReviewDecision, RunResult},
};
use quittance_runtime::{
    access::{Principal, PrincipalsFile, Role},
    files,
};
use quittance_signer::keyring::SigningKey;
use strum::VariantArray;

use super::Rpc;
use crate::{
    harness::{Client, Market, Order, Purchase, REPORT, digest_of},
    verification::lab::{BOB, CAROL, Folder, VERIFIED, text},
};

pub struct Scene {
    market: Market,
    /// What a request's text fields hold, by their names.
    ours: HashMap<&'static str, String>,
    denied_operation: String,
    awaiting_approval: String,
}

impl Deref for Scene {
    type Target = Market;

    fn deref(&self) -> &Market {
        &self.market
    }
}

impl Scene {
    pub async fn set(strangers: usize) -> Self {
        let market = Market::open().await;
        let (bought, grant_id, listing_id) = buy_a_finding(&market).await;
        let denied = market.buy(Order::new("denied").expecting(Digest::of("other"))).await;
        let awaiting_approval = market
            .begin(Order::new("costly").constraint("require_approval_above", r#"{"threshold_units":1}"#))
            .await;
        market.operation_when(&awaiting_approval, |it| it.state() == OperationState::ApprovalRequired).await;

        for request_id in ["ConfirmPayout", "FailPayout", "GetTransfer"] {
            market.cli(&format!("payout start alice 1 --request-id {request_id}")).await.succeeds();
        }

        let revision = market.publish(&Folder::puppet("riddle").panel("1h").assay(None, "1h")).await;
        let run = market.hand_in(&revision, VERIFIED).await;
        for reviewer in [BOB, CAROL].map(|user| market.acting_for(user)) {
            reviewer.awaited(&run).await;
            reviewer.respond(&run, ReviewDecision::Accept).await.unwrap();
        }
        market.acting_for(BOB).awaited(&run).await;
        market.acting_for(BOB).attest(&run, RunResult::Verified, "assayed").await.unwrap();
        let run = market.finished(&run).await;

        market.register(market.seller.slow_listing("slow", Duration::from_hours(1))).await;
        market.buy(Order::new("slow").seller("slow")).await;

        let ours = HashMap::from([
            ("delivery_token", market.seller.calls().pop().unwrap().delivery_token()),
            ("operation_id", bought.id().into()),
            ("hold_id", bought.id().into()),
            ("grant_id", grant_id),
            ("listing_id", listing_id),
            ("account_id", "alice".into()),
            ("payer", "alice".into()),
            ("seller", "acme".into()),
            ("seller_id", "acme".into()),
            ("problem_revision_id", revision),
            ("run_id", text(&run["id"])),
            ("submission_id", text(&run["submission_id"])),
            (
                "implementation_id",
                text(&run["stage_results"][0]["mechanism"]["sandbox"]["verifier_implementation_id"]),
            ),
        ]);
        let scene = Self { market, ours, denied_operation: denied.id().into(), awaiting_approval };
        scene.add_principals(strangers).await;
        scene
    }

    /// Each principal's token is its name.
    async fn add_principals(&self, strangers: usize) {
        let path = self.data().join("principals.toml");
        let mut file: PrincipalsFile = files::read_toml(&path).unwrap();
        let mut add = |name: String, tenant: &str, roles: Vec<Role>| {
            let tenant = (roles != [Role::Admission]).then(|| tenant.parse().unwrap());
            file.principals.push(Principal {
                token_sha256: vec![Digest::of(&name)],
                seller: (roles == [Role::Seller]).then(|| "acme".parse().unwrap()),
                name,
                tenant,
                roles,
                ..Default::default()
            });
        };
        let all: Vec<_> = Role::VARIANTS
            .iter()
            .copied()
            .filter(|role| !matches!(role, Role::Seller | Role::Admission))
            .collect();
        Role::VARIANTS.iter().for_each(|role| add(role.to_string(), "default", vec![*role]));
        add("no-role".into(), "default", Vec::new());
        add("insider".into(), "default", all.clone());
        (0..strangers)
            .for_each(|index| add(format!("stranger-{index}"), &format!("other-{index}"), all.clone()));
        files::write_private(&path, &toml::to_string(&file).unwrap()).unwrap();
        self.principal("last", &[]).await;
    }

    pub fn each_role(&self) -> impl Iterator<Item = (String, Client)> {
        let names = Role::VARIANTS.iter().map(Role::to_string).chain(["no-role".into()]);
        names.map(|name| (name.clone(), self.naming_our_tenant(&name)))
    }

    /// It has every role, in our tenant.
    pub fn insider(&self) -> Client {
        self.naming_our_tenant("insider")
    }

    /// It has every role, in an empty tenant of its own.
    pub fn stranger(&self, index: usize) -> Client {
        self.naming_our_tenant(&format!("stranger-{index}"))
    }

    /// Only admission's word on its tenant may count.
    fn naming_our_tenant(&self, token: &str) -> Client {
        self.with_token(token).with_header("quittance-tenant", "default")
    }

    /// What no other tenant may learn.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        self.ours.values().map(String::as_str).chain([
            REPORT,
            VERIFIED,
            &self.denied_operation,
            &self.awaiting_approval,
        ])
    }

    /// What no other tenant may change.
    pub async fn records(&self) -> impl PartialEq + std::fmt::Debug + use<> {
        let seller =
            self.admission().get_seller(GetSellerRequest { seller_id: "acme".into() }).await.unwrap();
        let operation = &self.ours["operation_id"];
        let calls =
            (self.status().await, self.operation(operation).await, self.output(operation).await.unwrap());
        let run = self.run(&self.ours["run_id"]).await.unwrap();
        let grant =
            GetGrantRequest { grant: Some(get_grant_request::Grant::GrantId(self.ours["grant_id"].clone())) };
        let grant = self.admission().get_grant(grant).await.unwrap().into_inner();
        (seller.into_inner(), grant, calls, self.statement("alice").await, run, self.seller.call_count())
    }

    /// A well-formed request that names our records.
    pub fn request(&self, rpc: &Rpc) -> Vec<u8> {
        self.fill(rpc.method.input(), rpc.method.name()).encode_to_vec()
    }

    fn fill(&self, descriptor: MessageDescriptor, rpc: &str) -> DynamicMessage {
        let mut message = DynamicMessage::new(descriptor.clone());
        // A list's filters are left empty, so that it lists all that it can.
        let is_wanted = |name: &str| !rpc.starts_with("List") || name == "account_id";
        for field in descriptor.fields().filter(|field| is_wanted(field.name())) {
            let value = match (field.kind(), field.name()) {
                (Kind::String, name) => self.text_for(name, rpc).map(Value::String),
                (Kind::Int64, "amount" | "price" | "prize") => Some(Value::I64(1)),
                (Kind::Int64, "seconds") if descriptor.name() == "Duration" => Some(Value::I64(3600)),
                (Kind::Int64, "seconds") => Some(Value::I64(quittance_runtime::now().seconds() + 3600)),
                (Kind::Int32, "max_invocations") => Some(Value::I32(1)),
                (Kind::Enum(_), _) => Some(Value::EnumNumber(1)),
                (Kind::Bool, "replace" | "from_start") => Some(Value::Bool(true)),
                (Kind::Bytes, _) => Some(Value::Bytes("content".into())),
                (
                    Kind::Message(inner),
                    "terms" | "call" | "listing" | "seller" | "artifacts" | "expire_time" | "open_for",
                ) => Some(Value::Message(self.fill(inner, rpc))),
                _ => None,
            };
            if let Some(value) = value {
                message.set_field(&field, if field.is_list() { Value::List(vec![value]) } else { value });
            }
        }
        message
    }

    fn text_for(&self, field: &str, rpc: &str) -> Option<String> {
        let text: &str = match field {
            "operation_id" if rpc.contains("Denied") => &self.denied_operation,
            "operation_id" if rpc.contains("Approval") || rpc.contains("Cancel") => &self.awaiting_approval,
            "stage_key" if rpc.contains("Review") => "panel",
            "stage_key" if rpc.contains("Attest") => "assay",
            "stage_key" => "check",
            "request_id" | "reason" | "reason_md" | "rationale_md" | "reference" => rpc,
            "url" => &self.seller.url(),
            "digest" | "arguments_sha256" => &"1".repeat(64),
            "signature" => &"1".repeat(128),
            "schema" | "output" => "{}",
            "currency" => "USD",
            "payee" => "bob",
            "role" => "answer",
            "tool" | "tools" => "report",
            _ => self.ours.get(field)?,
        };
        Some(text.into())
    }
}

/// One call that leaves an operation, a purchase, a grant and a listing. Returns the ids of the last two.
async fn buy_a_finding(market: &Market) -> (Purchase, String, String) {
    let key = SigningKey::from_seed(Hex([7; 32])).unwrap();
    market
        .register(Seller { listing_key: key.public_key().to_string(), ..market.seller.listing("acme") })
        .await;
    let offer = finding::Listing {
        seller: "acme".parse().unwrap(),
        tool: "report".parse().unwrap(),
        description: String::new(),
        digest: digest_of(REPORT),
        price: 100_i64.try_into().unwrap(),
        currency: "USD".parse().unwrap(),
        rail: Rail::ReversibleHold,
    };
    let listing = Listing {
        seller: offer.seller.to_string(),
        tool: offer.tool.to_string(),
        digest: offer.digest.to_string(),
        price: offer.price.units(),
        currency: offer.currency.to_string(),
        signature: offer.sign(&key).to_string(),
        ..Default::default()
    };
    let published =
        market.admission().publish_listing(PublishListingRequest { listing: Some(listing) }).await;
    let listing = published.unwrap().into_inner().listing.unwrap();

    let terms = Terms { payer: "alice".into(), ..listing.purchase_terms.unwrap() };
    let order = Order::new("bought").with_terms(|it| *it = terms);
    let grant = market.admission().issue_grant(order.clone().grant(1)).await.unwrap().into_inner();
    let arguments = serde_json::json!({"finding_id": listing.finding_id});
    (market.buy(order.under(&[&grant.token]).arguments(arguments)).await, grant.grant_id, listing.listing_id)
}
