//! Who is reading, and what they get to see. The API and the pages read runs only through here.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use quittance_formats::{RunId, Tenant, UserId};
use quittance_runtime::access::{Caller, Role};
use quittance_runtime::now;
use tokio::time::{Instant, timeout_at};

use crate::domain::document::VerificationRun;
use crate::domain::ids::{Key, RevisionId};
use crate::domain::problem::Revision;
use crate::domain::project;
use crate::domain::projection::{Seal, withhold};
use crate::domain::run::{Captured, Record, StageResult};
use crate::domain::standard::digest_id;
use crate::error::{Error, Result};
use crate::service::Service;
use crate::store::{Deliveries, Sight};
use crate::watchers::Watch;

/// The roles that may read problems, submissions and their runs.
pub const MEMBERS: &[Role] =
    &[Role::Participant, Role::Author, Role::Operator, Role::Backend, Role::Arbiter, Role::Admission];

const MAX_WAIT: Duration = Duration::from_mins(1);
/// A run that another replica finishes is seen only by reading it again.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

pub struct Viewer {
    pub sight: Sight,
}

impl Viewer {
    /// A backend that acts for a user sees what that user would, whatever its own roles.
    pub fn of(caller: &Caller) -> Result<Self> {
        let limit = caller.limited_to().filter(|_| !caller.has(Role::Admission));
        let is_operator = caller.has(Role::Operator) && limit.is_none();
        let sight = Sight {
            tenant: caller.tenant()?,
            user: Some(caller.user()),
            deliveries: limit.map_or(Deliveries::All, Deliveries::Of),
            submissions: MEMBERS.iter().any(|role| caller.has(*role)),
            released_by: (!is_operator).then(now),
        };
        Ok(Self { sight })
    }

    /// Someone with no credential, who has the link to a run of one of `tenant`'s public problems.
    pub fn anonymous(tenant: Tenant) -> Self {
        let sight = Sight {
            tenant,
            user: None,
            deliveries: Deliveries::None,
            submissions: true,
            released_by: Some(now()),
        };
        Self { sight }
    }

    pub fn tenant(&self) -> &Tenant {
        &self.sight.tenant
    }

    pub fn is(&self, user: &UserId) -> bool {
        self.sight.user.as_ref() == Some(user)
    }

    pub fn is_operator(&self) -> bool {
        self.sight.released_by.is_none()
    }

    /// The seal on a revision's runs.
    pub fn seal(&self, revision: &Revision) -> Option<Seal> {
        Seal::of(revision.edition.sealing, self.sight.released_by?)
    }

    /// The seal on a revision's own files and stages, which are no secret from their author.
    pub fn seal_on_materials(&self, revision: &Revision) -> Option<Seal> {
        self.seal(revision).filter(|_| !self.is(&revision.author))
    }
}

/// A stored run, and the seal through which one viewer sees it.
pub struct View {
    pub record: Record,
    /// Absent for a digest check.
    pub revision: Option<Arc<Revision>>,
    seal: Option<Seal>,
    is_withheld: bool,
}

impl View {
    pub fn new(viewer: &Viewer, record: Record, revision: Option<Arc<Revision>>) -> Self {
        let is_withheld = revision.as_ref().is_some_and(|revision| {
            record.is_withheld(&revision.contract.terms, viewer.sight.user.as_ref(), viewer.is_operator())
        });
        Self {
            seal: revision.as_ref().and_then(|revision| viewer.seal(revision)),
            is_withheld,
            record,
            revision,
        }
    }

    /// Goes by the contract and not by the run, so that a refusal does not tell how far the run got.
    pub fn require_open(&self, stage: &Key) -> Result<()> {
        let position = self.revision.as_ref().and_then(|revision| revision.contract.terms.position(stage));
        match position.zip(self.seal) {
            _ if self.is_withheld => Err(Error::Unpaid),
            Some((position, seal)) if seal.covers(position) => Err(Error::Sealed),
            _ => Ok(()),
        }
    }

    pub fn unsealed(&self, stage: &Key) -> Result<Option<&StageResult>> {
        self.require_open(stage).map(|()| self.record.run.stage(stage))
    }

    pub fn log(&self, stage: &Key) -> Result<Captured> {
        let log = self.unsealed(stage)?.and_then(|stage| stage.sandboxed()?.log);
        log.ok_or_else(|| Error::not_found("log of stage", stage))
    }
}

impl Service {
    pub async fn revision(&self, viewer: &Viewer, id: RevisionId) -> Result<Arc<Revision>> {
        let revision = self.store.catalog.revision(viewer.tenant(), id).await?;
        revision.ok_or_else(|| Error::not_found("problem revision", id))
    }

    pub async fn view(&self, viewer: &Viewer, id: RunId) -> Result<View> {
        let record = self.store.find_run(&viewer.sight, id).await?;
        self.view_of(viewer, record.ok_or_else(|| Error::not_found("run", id))?).await
    }

    pub async fn view_of(&self, viewer: &Viewer, record: Record) -> Result<View> {
        let id = record.run.attempt.revision_id;
        let revision =
            if id == digest_id(viewer.tenant()) { None } else { Some(self.revision(viewer, id).await?) };
        Ok(View::new(viewer, record, revision))
    }

    /// The run once it has finished, or as it stands after `wait`. `watch` must be older than `view`.
    pub async fn finished(
        &self,
        viewer: &Viewer,
        mut watch: Watch<'_>,
        mut view: View,
        wait: Duration,
    ) -> Result<View> {
        let deadline = Instant::now() + wait.min(MAX_WAIT);
        while view.record.run.settled().is_none() && Instant::now() < deadline {
            match timeout_at(deadline.min(Instant::now() + POLL_INTERVAL), watch.finished()).await {
                Ok(Some(run)) => view.record.run = run,
                _ => view = self.view(viewer, view.record.run.id).await?,
            }
        }
        Ok(view)
    }

    pub fn document(&self, view: &View) -> VerificationRun {
        let mut document = project(&view.record, view.seal);
        if view.is_withheld {
            withhold(&mut document);
        }
        if let Some(url) = &self.settings.public_url {
            document.link_logs(url.as_str());
        }
        document
    }

    /// A stage's log, and whether it was cut.
    pub async fn log(&self, viewer: &Viewer, run: RunId, stage: &Key) -> Result<(Bytes, bool)> {
        let log = self.view(viewer, run).await?.log(stage)?;
        Ok((self.store.log(viewer.tenant(), run, stage).await?.unwrap_or_default().into(), log.truncated))
    }
}
