//! A run as a page for people. Every value is escaped by the template, and Markdown stays text.

use maud::{DOCTYPE, Html, html};

use crate::domain::Outcome;
use crate::domain::document::{Log, Stage, VerificationRun};
use crate::domain::problem::Revision;

const STYLE: Html = Html::from_already_escaped_const(include_str!("page.css"));

/// `revision` is absent for a digest check.
pub fn render(run: &VerificationRun, revision: Option<&Revision>) -> String {
    let standing = run.result.filter(|_| run.revocation.is_none());
    let headline = match run.revocation {
        Some(_) => format!("Revoked (was: {})", run.headline()),
        None => run.headline().to_owned(),
    };
    let scale = revision.and_then(|revision| revision.contract.terms.scale.as_ref());
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (headline) " · " (run.id) }
                style { (STYLE) }
            }
            body {
                header {
                    p { "Verification run " code { (run.id) } }
                    h1 class=[tone(standing)] { (headline) }
                }
                main {
                    @if let Some(revocation) = &run.revocation {
                        section.notice {
                            p { "This claim no longer stands. " code { (revocation.revoked_by_user_id) } " revoked it at " (revocation.revoked_at) "." }
                            (text(&revocation.reason_md))
                        }
                    }
                    @if let (Some(score), Some(scale)) = (run.score, scale) {
                        p { "Score: " strong { (score) } " " (scale.unit) ", on a scale from " (scale.min) " to " (scale.max) "." }
                    }
                    (text(&run.evidence_md))
                    @if let Some(revision) = revision {
                        h2 { "What was to be shown" }
                        (text(&revision.contract.terms.statement_md))
                    }
                    h2 { "Stages" }
                    @for each in &run.stage_results { (stage(run, each)) }
                    @if run.stage_results.is_empty() { p { "No stage has an entry." } }
                    h2 { "Inputs" }
                    dl {
                        @for input in &run.inputs.artifacts {
                            dt { (input.role) }
                            dd { (input.content_hash) br; (input.size_bytes) " bytes, " (input.artifact_id) }
                        }
                        @if run.inputs.summary_included { dt { "summary" } dd { "the submission's text" } }
                    }
                    h2 { "Record" }
                    dl {
                        (row("Problem", revision.map(|revision| format!("{}, revision {}", revision.slug, revision.number))))
                        (row("Revision", Some(run.problem_revision_id)))
                        (row("Contract", Some(run.verifier_contract_id)))
                        (row("Submission", Some(run.submission_id)))
                        (row("Trigger", Some(run.trigger)))
                        (row("Created", Some(&run.created_at)))
                        (row("Started", run.started_at.as_ref()))
                        (row("Finished", run.finished_at.as_ref()))
                    }
                }
                footer { "Recorded by Quittance. " a href="?format=json" { "This run as JSON" } }
            }
        }
    };
    page.into_string()
}

fn stage(run: &VerificationRun, stage: &Stage) -> Html {
    html! {
        article {
            h3 { (stage.stage_key) ": " span class=[tone(stage.result)] { (stage.headline()) } }
            (text(&stage.evidence_md))
            dl {
                (row("Kind", Some(stage.kind)))
                @if let Some(sandbox) = &stage.mechanism.sandbox {
                    (row("Implementation", Some(sandbox.verifier_implementation_id)))
                    (row("Implementation hash", Some(sandbox.implementation_content_hash)))
                    (row("Backend", Some(&sandbox.backend)))
                    (row("Runtime image", Some(sandbox.runtime_image_digest)))
                    (row("Exit code", sandbox.exit_code))
                    (row("Duration", sandbox.duration_ms.map(|millis| format!("{millis} ms"))))
                    (row("Evidence hash", sandbox.evidence_hash))
                }
                @if let Some(review) = &stage.mechanism.review {
                    (row("Process", Some(review.review_process_id)))
                    (row("Protocol", Some(review.review_protocol_id)))
                    (row("Protocol hash", Some(review.protocol_hash)))
                }
                @if let Some(external) = &stage.mechanism.external {
                    (row("System", Some(&external.system)))
                    (row("Reference", Some(&external.reference)))
                    (row("Rule owner", Some(external.rule_owner)))
                    (row("Attested by", Some(&external.attested_by_user_id)))
                    (row("Attested", Some(&external.attested_at)))
                    (row("Evidence hash", external.evidence_hash))
                }
                (row("Started", stage.started_at.as_ref()))
                (row("Finished", stage.finished_at.as_ref()))
                @if let Some(captured) = &stage.log {
                    dt { "Log" }
                    dd { (log(&format!("{}/stages/{}/log", run.id, stage.stage_key), captured)) }
                }
            }
        }
    }
}

/// `path` is relative, so that the link survives a proxy that adds a prefix.
fn log(path: &str, log: &Log) -> Html {
    html! {
        @if let Some(redaction) = &log.redaction {
            "Redacted (" (redaction.reason) ") by " (redaction.redacted_by_user_id) " at " (redaction.redacted_at) "."
            br; "It had " (redaction.original_size_bytes) " bytes, " (redaction.original_content_hash)
        } @else {
            a href=(path) { (log.size_bytes) " bytes" }
            @if log.truncated { ", cut at the limit" }
            br; (log.content_hash)
        }
    }
}

fn row(label: &str, value: Option<impl ToString>) -> Html {
    html! { @if let Some(value) = value { dt { (label) } dd { (value.to_string()) } } }
}

fn text(markdown: &str) -> Html {
    html! { @if !markdown.is_empty() { div.text { (markdown) } } }
}

fn tone(result: Option<Outcome>) -> Option<&'static str> {
    result.map(Into::into)
}
