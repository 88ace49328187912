//! Checks a tenant's whole ledger while it is in use, a page at a time.

use std::collections::BTreeMap;

use futures::{Stream, stream};
use quittance_formats::{AccountId, OperationId, Tenant};
use quittance_runtime::db::{Database, DbError};

use crate::{
    domain::{Entry, EntryId, Fault, Hold, SourceId, Transfer, check_source, check_transfer},
    store::audit::{Reader, Sources, Stored},
};

const PAGE: u16 = 1000;
/// A paid call leaves three entries, so that these cover about as much as a page of holds.
const ENTRIES_PAGE: u16 = 3 * PAGE;

/// What one step of an audit checked, and what it found.
#[derive(Default)]
pub struct Part {
    pub accounts: usize,
    pub holds: usize,
    pub entries: usize,
    /// Each with the name of its account or hold.
    pub faults: Vec<(String, Fault)>,
}

/// Where an audit has got to.
enum Stage {
    Accounts { after: Option<AccountId> },
    Journal(Sources),
    Balances { after: Option<AccountId> },
}

type Step = Result<(Part, Option<Stage>), DbError>;

/// Reads nothing until the part before has been taken.
pub fn run(database: Database, tenant: Tenant) -> impl Stream<Item = Result<Part, DbError>> {
    let start = (Reader { database, tenant }, Some(Stage::Accounts { after: None }));
    stream::try_unfold(start, async |(reader, stage)| {
        let (part, next) = match stage {
            Some(Stage::Accounts { after }) => accounts(&reader, after).await?,
            Some(Stage::Journal(sources)) => journal(&reader, sources).await?,
            Some(Stage::Balances { after }) => balances(&reader, after).await?,
            None => return Ok(None),
        };
        Ok(Some((part, (reader, next))))
    })
}

/// The last row of a page that may be followed by more.
fn last_if_full<T>(rows: &[T], size: u16) -> Option<&T> {
    rows.get(usize::from(size) - 1)
}

async fn accounts(reader: &Reader, after: Option<AccountId>) -> Step {
    let rows = reader.accounts(after.as_ref(), PAGE).await?;
    let damaged = rows.iter().filter(|row| row.record.is_none());
    let faults = damaged.map(|row| (row.key.to_string(), Fault::DamagedRow)).collect();
    let next = match last_if_full(&rows, PAGE) {
        Some(last) => Stage::Accounts { after: Some(last.key.clone()) },
        None => Stage::Journal(Sources::All),
    };
    Ok((Part { accounts: rows.len(), faults, ..Part::default() }, Some(next)))
}

async fn balances(reader: &Reader, after: Option<AccountId>) -> Step {
    let rows = reader.excesses(after.as_ref(), PAGE).await?;
    let next = last_if_full(&rows, PAGE).map(|(last, _)| Stage::Balances { after: Some(last.clone()) });
    let faults =
        rows.into_iter().map(|(id, excess)| (id.to_string(), Fault::BalanceDiffersFromEntries(excess)));
    Ok((Part { faults: faults.collect(), ..Part::default() }, next))
}

/// Goes from new to old, so that it ends however fast the ledger grows.
async fn journal(reader: &Reader, range: Sources) -> Step {
    let holds = reader.holds(range, PAGE).await?;
    let transfers = reader.transfers(range, PAGE).await?;
    let entries = reader.entries(range, ENTRIES_PAGE).await?;
    // Every page reaches back to this source, though its own entries may be cut short.
    let oldest = last_if_full(&holds, PAGE)
        .map(|last| last.key)
        .max(last_if_full(&transfers, PAGE).map(|last| last.key))
        .max(last_if_full(&entries, ENTRIES_PAGE).map(|last| last.key.source));

    let mut sources = BTreeMap::<SourceId, Source>::new();
    for hold in holds {
        let source = sources.entry(hold.key).or_default();
        source.hold = Some(hold);
    }
    for transfer in transfers {
        let source = sources.entry(transfer.key).or_default();
        source.transfer = Some(transfer);
    }
    for entry in entries.into_iter().rev() {
        sources.entry(entry.key.source).or_default().add(entry);
    }
    sources.retain(|id, _| Some(*id) >= oldest);

    let mut part = Part::default();
    for (id, source) in &mut sources {
        // A hold or a payout that moved on between the pages only looks wrong.
        if Some(*id) == oldest || source.check().is_err() {
            *source = Source::read_at_rest(reader, *id).await?;
        }
        part.holds += usize::from(source.hold.is_some());
        part.entries += source.entries.len();
        part.faults.extend(source.check().err().map(|fault| (source.subject(*id), fault)));
    }
    let ids = || sources.values().flat_map(|source| &source.entries).map(|entry| entry.id);
    if let Some((first, last)) = ids().next().zip(ids().next_back()) {
        for (account, sequence) in reader.broken_links(first, last).await? {
            part.faults.push((account.to_string(), Fault::BrokenStatement(sequence)));
        }
    }
    let next =
        oldest.map_or(Stage::Balances { after: None }, |oldest| Stage::Journal(Sources::Before(oldest)));
    Ok((part, Some(next)))
}

/// A hold or a transfer, with its entries.
#[derive(Default)]
struct Source {
    hold: Option<Stored<SourceId, Hold>>,
    transfer: Option<Stored<SourceId, Transfer>>,
    entries: Vec<Entry>,
    has_damaged_entry: bool,
}

impl Source {
    /// Reads the entries between two equal readings of their owner, which changes only so often.
    async fn read_at_rest(reader: &Reader, id: SourceId) -> Result<Self, DbError> {
        let mut before = Self::read_owner(reader, id).await?;
        loop {
            let entries = reader.entries(Sources::Only(id), ENTRIES_PAGE).await?;
            let mut after = Self::read_owner(reader, id).await?;
            if (&after.hold, &after.transfer) == (&before.hold, &before.transfer) {
                entries.into_iter().rev().for_each(|entry| after.add(entry));
                return Ok(after);
            }
            before = after;
        }
    }

    async fn read_owner(reader: &Reader, id: SourceId) -> Result<Self, DbError> {
        let hold = reader.holds(Sources::Only(id), 1).await?.pop();
        let transfer = reader.transfers(Sources::Only(id), 1).await?.pop();
        Ok(Self { hold, transfer, ..Self::default() })
    }

    fn add(&mut self, entry: Stored<EntryId, Entry>) {
        self.has_damaged_entry |= entry.record.is_none();
        self.entries.extend(entry.record);
    }

    fn check(&self) -> Result<(), Fault> {
        if self.has_damaged_entry {
            return Err(Fault::DamagedRow);
        }
        let (hold, transfer) = (intact(self.hold.as_ref())?, intact(self.transfer.as_ref())?);
        check_source(hold, &self.entries)?;
        check_transfer(transfer, &self.entries)
    }

    /// A transfer goes by its account, and anything else by its hold.
    fn subject(&self, id: SourceId) -> String {
        let hold: OperationId = id.derive();
        let entry =
            self.transfer.as_ref().and_then(|it| Some(&it.record.as_ref()?.entry)).or(self.entries.first());
        let transfer = entry.filter(|entry| entry.cause.requested.is_some());
        transfer.map_or_else(|| hold.to_string(), |entry| entry.account.to_string())
    }
}

fn intact<R>(row: Option<&Stored<SourceId, R>>) -> Result<Option<&R>, Fault> {
    row.map(|row| row.record.as_ref().ok_or(Fault::DamagedRow)).transpose()
}
