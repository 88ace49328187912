//! What can go wrong with a message, a process or a clock.

use std::rc::Rc;

use strum::{EnumIter, IntoEnumIterator};

use crate::world::{Clock, REPLICAS, World};

/// Every commit and RPC that a driver makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumIter)]
pub enum Message {
    Admit,
    Commit,
    Hold,
    Call,
    Check,
    Verify,
    Judge,
    Prize,
    Report,
    Capture,
    Release,
    Refund,
    Sign,
    /// Between a card's worker and the ledger.
    Journal,
    Stripe,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumIter)]
pub enum Fault {
    CrashBefore,
    CrashAfter,
    /// The sender stops for longer than a lease, and then goes on as if it had not.
    FreezeBefore,
    FreezeAfter,
    RequestLost,
    ReplyLost,
    /// The request arrives long after its sender stopped waiting.
    Late,
    Duplicated,
}

/// The sender died, and all that it had in memory is gone.
pub struct Crash;

/// Has `receiver` handle a message. The sender gets its reply, or nothing after a timeout.
pub async fn send<Reply>(
    world: &Rc<World>,
    message: Message,
    receiver: impl Fn(&World) -> Reply + 'static,
) -> Result<Option<Reply>, Crash> {
    let fault = (world.is_stormy() && world.happens(world.fault_rate)).then(|| world.pick(Fault::iter()));
    if let Some(fault) = fault {
        world.narrate(format_args!("    fault: {message:?} meets {fault:?}"));
        *world.tally.borrow_mut().faults.entry((message, fault)).or_default() += 1;
    }
    let transit = |freeze| world.pause(if fault == Some(freeze) { 500..=15_000 } else { 1..=40 });

    transit(Fault::FreezeBefore).await;
    let reply = match fault {
        Some(Fault::CrashBefore) => return Err(Crash),
        Some(Fault::RequestLost | Fault::Late) => None,
        _ => Some(receiver(world)),
    };
    // A seller is reached by a client that never resends, over a stream that never repeats.
    if fault == Some(Fault::Late) || (fault == Some(Fault::Duplicated) && message != Message::Call) {
        let straggler = world.clone();
        world.scheduler.spawn(async move {
            straggler.pause(1..=15_000).await;
            straggler.narrate(format_args!("    a straggling {message:?} arrives"));
            receiver(&straggler);
        });
    }
    transit(Fault::FreezeAfter).await;

    match fault {
        Some(Fault::CrashAfter) => Err(Crash),
        Some(Fault::RequestLost | Fault::ReplyLost | Fault::Late) => {
            world.pause(100..=1_000).await;
            Ok(None)
        }
        _ => Ok(reply),
    }
}

/// Sets one clock or another up to 20 s wrong, either way. They stay wrong after the storm.
pub async fn disturb_clocks(world: Rc<World>) {
    loop {
        world.pause(100..=12_000).await;
        if !world.is_stormy() {
            return;
        }
        let databases = [Clock::AdmissionDatabase, Clock::PaymentsDatabase];
        let clock = world.pick((0..REPLICAS).map(Clock::Replica).chain(databases));
        let skew = i64::from(world.roll(0..=40_000)) - 20_000;
        world.narrate(format_args!("    fault: {clock:?} is now off by {skew} ms"));
        world.skews.borrow_mut().insert(clock, skew);
    }
}
