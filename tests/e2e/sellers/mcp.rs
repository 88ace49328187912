//! MCP servers of both generations, scripted down to the byte.

use quittance_proto::admission::v1::{self as admission, OperationState, OperationState::*, Protocol};
use serde_json::{Value, json};

use crate::harness::{Call, Market, Money, Order, Plan, Purchase, REPORT, Reply, digest_of, until};

pub(super) const STATELESS: &str = "2026-07-28";
pub(super) const HANDSHAKE: &str = "2025-11-25";
const PROGRESS: &str = r#"{"jsonrpc":"2.0","method":"notifications/progress","params":{"progress":1}}"#;

fn response(id: &Value, result: impl std::fmt::Display) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#)
}

fn events(parts: impl IntoIterator<Item: AsRef<[u8]>>) -> Reply {
    Reply::chunks(parts).header("content-type", "text/event-stream; charset=utf-8")
}

fn event(data: &str) -> String {
    format!("event: message\ndata: {data}\n\n")
}

fn structured(output: &str) -> String {
    format!(r#"{{"content":[{{"type":"text","text":"unchecked"}}],"structuredContent":{output}}}"#)
}

fn text_block(text: &str) -> String {
    json!({"content": [{"type": "text", "text": text}]}).to_string()
}

/// What a server of one version answers to anything but a call. It turns down what the other version would send.
fn preliminary(version: &str, call: &Call) -> Option<Reply> {
    let message = call.message();
    let result = |result: Value| Reply::json(response(&message["id"], result));
    let has_session = call.header("mcp-session-id").starts_with("session-");
    Some(match (version, message["method"].as_str().unwrap_or_default()) {
        (STATELESS, "initialize") => Reply::json("{}").status(400),
        (_, "initialize") => result(json!({"protocolVersion": version, "capabilities": {}}))
            .header("mcp-session-id", format!("session-{}", rand::random::<u64>())),
        _ if call.header("mcp-protocol-version") != version || has_session == (version == STATELESS) => {
            Reply::json("{}").status(400)
        }
        (_, "server/discover") => result(json!({"supportedVersions": [version]})),
        (_, "tools/list") if message["params"]["cursor"] != "more" => {
            result(json!({"tools": [], "nextCursor": "more"}))
        }
        (_, "tools/list") => result(json!({"tools": [{"name": "report", "inputSchema": {"properties": {
            "any": true,
            "draft": {"type": "boolean", "x-mcp-header": "Draft"},
            "a/b": {"properties": {"region": {"type": "string", "x-mcp-header": "Region"}}},
        }}}]})),
        (_, "tools/call") => return None,
        _ => Reply::json("").status(202),
    })
}

impl Market {
    pub(super) fn mcp_listing(&self) -> admission::Seller {
        let url = self.seller.url() + "/mcp";
        admission::Seller { url, protocol: Protocol::Mcp.into(), ..self.seller.listing("acme") }
    }

    /// Makes the seller an MCP server, whose reply to a call comes from the call's id.
    fn serve_mcp(&self, version: &'static str, reply: impl Fn(&Value) -> Reply + Send + 'static) {
        self.seller
            .script(move |call| preliminary(version, call).unwrap_or_else(|| reply(&call.message()["id"])));
    }

    pub(super) fn serve_report(&self, version: &'static str) {
        self.serve_mcp(version, |id| Reply::json(response(id, structured(REPORT))));
    }

    fn sent(&self, method: &str) -> Vec<Call> {
        self.seller.calls().into_iter().filter(|call| call.message()["method"] == method).collect()
    }

    /// Buys twice with no constraint: once `result` comes as JSON, and once as an event.
    async fn buy_result(&self, version: &'static str, result: &str) -> [Purchase; 2] {
        let buy = async |frame: fn(String) -> Reply| {
            let result = result.to_owned();
            self.serve_mcp(version, move |id| frame(response(id, &result)));
            self.buy(Order::new(rand::random::<u64>()).unconstrained().price(10)).await
        };
        [buy(Reply::json).await, buy(|message| events([event(PROGRESS), event(&message)])).await]
    }
}

async fn open(plan: Plan) -> Market {
    let market = Market::planned(plan).await;
    market.register(market.mcp_listing()).await;
    market
}

async fn both_versions() -> [(&'static str, Market); 2] {
    let (stateless, handshake) = futures::join!(open(Plan::default()), open(Plan::default()));
    [(STATELESS, stateless), (HANDSHAKE, handshake)]
}

#[tokio::test]
async fn a_stateless_server_is_asked_about_itself_once_and_gets_marked_arguments_as_headers() {
    let market = open(Plan::default()).await;
    market.serve_report(STATELESS);
    let cases = [
        (r#"{"a/b":{"region":"eu west"},"draft":true,"n":18446744073709551615}"#, "eu west", "true"),
        (r#"{"a/b":{"region":"é\r\nx: y"},"draft":null}"#, "=?base64?w6kNCng6IHk=?=", ""),
    ];
    for (index, (arguments, region, draft)) in cases.into_iter().enumerate() {
        let purchase = market.buy(Order::new(index).arguments(arguments)).await;
        market.assert_ending(&purchase, Completed, Money::Captured(100)).await;
        assert_eq!(purchase.output.as_deref(), Some(REPORT));

        let call = market.sent("tools/call").remove(index);
        let headers =
            ["mcp-method", "mcp-name", "mcp-param-region", "mcp-param-draft"].map(|it| call.header(it));
        assert_eq!((&*call.tool, headers), ("mcp", ["tools/call", "report", region, draft]));
        assert!(call.arguments.contains(arguments), "{}", call.arguments);
        let meta = &call.message()["params"]["_meta"];
        assert_eq!(meta["io.modelcontextprotocol/protocolVersion"], STATELESS);
        assert_eq!(meta["quittance/terms"]["attempt_id"], purchase.id());
    }
    assert_eq!((market.sent("server/discover").len(), market.sent("initialize").len()), (1, 0));
}

#[tokio::test]
async fn an_older_server_gets_a_session_for_each_call_and_its_ping_is_answered() {
    let market = open(Plan::default()).await;
    for version in [HANDSHAKE, "2025-06-18"] {
        market.serve_mcp(version, |id| {
            let ping = json!({"jsonrpc": "2.0", "id": id, "method": "ping"}).to_string();
            let to_another = response(&json!(7), structured("{}"));
            events([event(&ping), event(&to_another), event(&response(id, structured(REPORT)))]).then_hang()
        });
        market.assert_ending(&market.buy(Order::new(version)).await, Completed, Money::Captured(100)).await;
    }

    let ended = || market.seller.calls().into_iter().filter(|call| call.method == "DELETE").count();
    until("both sessions are ended", async || ended() == 2).await;
    let [first, second] = market.sent("tools/call").try_into().unwrap();
    assert_ne!(first.header("mcp-session-id"), second.header("mcp-session-id"));
    let mut session = market.seller.calls();
    session.retain(|call| call.header("mcp-session-id") == first.header("mcp-session-id"));
    assert_eq!(session[0].message()["method"], "notifications/initialized");
    assert_eq!(session[2].message(), json!({"jsonrpc": "2.0", "id": first.message()["id"], "result": {}}));

    market.serve_report("1999-01-01");
    let unknown = market.buy(Order::new("unknown")).await;
    market.assert_ending(&unknown, NotAcceptedAfterDispatchCommit, Money::Released).await;
    assert!(unknown.ending().reason.contains("handshake") && market.sent("tools/call").len() == 2);
}

#[tokio::test]
async fn a_call_that_is_turned_down_is_not_sent_again_and_the_next_one_learns_the_version_anew() {
    for (version, market) in both_versions().await {
        // This is how a server says that it has lost a session.
        market.serve_mcp(version, |_| Reply::json("{}").status(404));
        let lost = market.buy(Order::new("lost")).await;
        market.assert_ending(&lost, NotAcceptedAfterDispatchCommit, Money::Released).await;
        assert_eq!(market.sent("tools/call").len(), 1);

        let other = if version == STATELESS { HANDSHAKE } else { STATELESS };
        market.serve_report(other);
        assert_eq!(market.buy(Order::new("replaced")).await.state(), Completed);

        market.register(admission::Seller { mcp_version: other.into(), ..market.mcp_listing() }).await;
        assert_eq!(market.buy(Order::new("pinned")).await.state(), Completed);
        assert_eq!(market.sent("server/discover").len(), 2);
    }
}

#[tokio::test]
async fn a_result_marked_as_an_error_is_unpaid_even_if_it_matches_the_digest() {
    for (version, market) in both_versions().await {
        let members = [
            format!(r#""result":{{"isError":true,"content":[],"structuredContent":{REPORT}}}"#),
            format!(r#""result":{{"resultType":"input_required","structuredContent":{REPORT}}}"#),
            format!(r#""error":{{"code":-32602,"message":"Quarterly"}},"result":{}"#, structured(REPORT)),
        ];
        for (index, members) in members.into_iter().enumerate() {
            market.serve_mcp(version, move |id| Reply::json(format!(r#"{{"id":{id},{members}}}"#)));
            let purchase = market.buy(Order::new(index)).await;
            market.assert_ending(&purchase, NotAcceptedAfterDispatchCommit, Money::Released).await;
            assert!(!format!("{purchase:?}").contains("Quarterly"));
        }
    }
}

#[tokio::test]
async fn an_event_stream_that_closes_without_a_response_ends_the_call_before_its_timeout() {
    for (version, market) in both_versions().await {
        market.serve_mcp(version, |_| events(["id: 1\ndata:\n\n".into(), event(PROGRESS)]));
        let purchase = market.buy(Order::new("r1")).await;
        let receipt = market.assert_ending(&purchase, OutcomeUnknownAfterDispatch, Money::Released).await;
        assert!(purchase.ending().reason.contains("cut short"), "{:?}", receipt.decision);
        assert_eq!(market.sent("tools/call").len(), 1);
    }
}

#[tokio::test]
async fn an_event_with_crlf_two_data_lines_and_a_line_separator_has_the_digest_of_plain_json() {
    const OUTPUT: &str = "{\"text\":\"a\u{2028}é\"}";
    let market = open(Plan::default()).await;
    let forms: [fn(&Value) -> Reply; 2] = [
        |id| Reply::json(response(id, structured(OUTPUT))),
        |id| {
            let result = structured(OUTPUT);
            let stream = format!(": hello\r\n\r\ndata: {{\"id\":{id},\r\ndata:\"result\":{result}}}\r\n\r\n");
            events(stream.as_bytes().chunks(1))
        },
    ];
    for (index, form) in forms.into_iter().enumerate() {
        market.serve_mcp(STATELESS, form);
        let purchase = market.buy(Order::new(index).expecting(digest_of(OUTPUT))).await;
        market.assert_ending(&purchase, Completed, Money::Captured(100)).await;
        assert_eq!(purchase.output.as_deref(), Some(OUTPUT));
    }
}

#[tokio::test]
async fn the_output_is_the_one_value_in_a_result_and_the_cost_is_in_its_meta() {
    const DENIED: (OperationState, Money) = (DeniedAfterDelivery, Money::Released);
    const BROKEN: (OperationState, Money) = (OutcomeUnknownAfterDispatch, Money::Released);
    let paid = |cost| (Completed, Money::Captured(cost));
    let costing = |cost: &str| format!(r#"{{"structuredContent":1,"_meta":{{"quittance/cost":{cost}}}}}"#);
    let disguised = r#"{"$serde_json::private::RawValue":"1"}"#;
    let block = r#"{"type":"text","text":"a"}"#;
    let cases = [
        (
            structured(r#"{"b":1.0, "a":18446744073709551615}"#),
            paid(10),
            r#"{"a":18446744073709551615,"b":1}"#,
        ),
        // The JSON library's own marker must never pass for the value inside it.
        (structured(disguised), BROKEN, ""),
        (structured("null"), paid(10), "null"),
        (text_block(r#"{"a":1}"#), paid(10), r#""{\"a\":1}""#),
        (costing("4.0"), paid(4), "1"),
        (costing("11"), paid(10), "1"),
        (costing("-1"), BROKEN, ""),
        (costing(r#""4""#), BROKEN, ""),
        (r#"{"isError":true,"isError":false,"structuredContent":1}"#.into(), BROKEN, ""),
        (structured(r#"{"n":1,"n":2}"#), DENIED, ""),
        (structured("18446744073709551617"), DENIED, ""),
        (structured(r#""\udc00""#), DENIED, ""),
        (r#"{"content":[]}"#.into(), DENIED, ""),
        (format!(r#"{{"content":[{block},{block}]}}"#), DENIED, ""),
        (r#"{"content":[{"type":"image","data":"AA==","text":"a"}]}"#.into(), DENIED, ""),
    ];
    let market = open(Plan::default()).await;
    for (result, (state, money), output) in cases {
        for purchase in market.buy_result(STATELESS, &result).await {
            assert_eq!(
                (purchase.state(), purchase.output.as_deref().unwrap_or_default()),
                (state, output),
                "{result}"
            );
            market.assert_ending(&purchase, state, money).await;
        }
    }
}

#[tokio::test]
async fn text_is_read_as_json_only_where_the_registration_says_so() {
    let market = Market::open().await;
    market.register(admission::Seller { mcp_text_is_json: true, ..market.mcp_listing() }).await;
    let beside_null = r#"{"structuredContent":null,"content":[{"type":"text","text":"[1.0]"}]}"#;
    for (result, output) in [
        (text_block("{ \"a\": 1 }"), Some(r#"{"a":1}"#)),
        (beside_null.into(), Some("[1]")),
        (text_block("a"), None),
    ] {
        for purchase in market.buy_result(HANDSHAKE, &result).await {
            assert_eq!(purchase.output.as_deref(), output, "{result}");
        }
    }
}

#[tokio::test]
async fn the_size_limit_is_on_the_output_and_an_endless_reply_is_cut_off() {
    const LIMIT: usize = 200_000;
    let market = open(Plan::default().setting(&format!("max_output_bytes = {LIMIT}"))).await;
    for (size, guard) in [(LIMIT, ""), (LIMIT + 1, "output_size")] {
        let output = "x".repeat(size - 2);
        let result = json!({"content": [{"type": "text", "text": output}], "structuredContent": output});
        for purchase in market.buy_result(STATELESS, &result.to_string()).await {
            assert_eq!(purchase.ending().guard, guard);
        }
    }
    market.serve_mcp(STATELESS, |_| events([format!(": {}\n", "x".repeat(4096))]).for_ever());
    market
        .assert_ending(&market.buy(Order::new("endless")).await, DeniedAfterDelivery, Money::Released)
        .await;
}
