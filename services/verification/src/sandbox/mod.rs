//! Runs untrusted WebAssembly verifiers.
//!
//! A verifier sees a file tree that exists only in memory, and nothing of the host: no file, socket,
//! clock or entropy. Given the same input it does the same thing on every machine.

mod abi;
mod calls;
mod files;
mod link;
mod process;

use std::num::NonZeroUsize;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use wasmtime::{Config, Engine, ExternType, InstancePre, Module, Store, Trap};

use self::abi::Stop;
use self::process::Process;
use crate::domain::execution::{Ending, Execution, Files, Limit, Limits};

/// The `backend` that a run records for a module.
pub const BACKEND: &str = "wasmtime-52";

const CALL_STACK_BYTES: usize = 512 << 10;
/// A few milliseconds of work, after which the guest pauses so that we can look at the clock.
const FUEL_BETWEEN_DEADLINE_CHECKS: u64 = 5_000_000;

/// Why a module cannot be a verifier.
#[derive(Debug, thiserror::Error)]
pub enum BadModule {
    #[error("it is not a WebAssembly core module that we can run: {0}")]
    Invalid(String),
    #[error("it does not export {0}")]
    MissingExport(&'static str),
    #[error("it may import only WASI preview 1: {0}")]
    Import(String),
}

/// The compiler. Clones share it.
#[derive(Clone)]
pub struct Sandbox(Engine);

impl Sandbox {
    pub fn new() -> anyhow::Result<Self> {
        let mut config = Config::new();
        config
            .consume_fuel(true)
            .cranelift_nan_canonicalization(true)
            .wasm_relaxed_simd(false)
            .wasm_multi_memory(false)
            .wasm_memory64(false)
            .max_wasm_stack(CALL_STACK_BYTES)
            .wasm_backtrace_max_frames(None::<NonZeroUsize>);
        Engine::new(&config).map(Self).map_err(|error| anyhow::anyhow!("cannot start wasmtime: {error:#}"))
    }

    /// Compiles a module in binary or text form. This blocks, for long if the module is large.
    pub fn compile(&self, source: &[u8]) -> Result<Program, BadModule> {
        let module =
            Module::new(&self.0, source).map_err(|error| BadModule::Invalid(format!("{error:#}")))?;
        match module.get_export("_start") {
            Some(ExternType::Func(start)) if start.params().len() + start.results().len() == 0 => {}
            _ => return Err(BadModule::MissingExport("a function `_start` with no parameters or results")),
        }
        if !matches!(module.get_export("memory"), Some(ExternType::Memory(_))) {
            return Err(BadModule::MissingExport("its memory as `memory`"));
        }
        link::with_wasi(&module).map(Program).map_err(|error| BadModule::Import(format!("{error:#}")))
    }
}

/// A compiled and linked module, which any number of threads can run at once.
#[derive(Clone)]
pub struct Program(InstancePre<Process>);

impl Program {
    /// Runs a fresh instance with `input` under `/input`. Blocks until it ends or meets a limit.
    pub fn run(&self, input: &Files, limits: &Limits) -> Execution {
        let started = Instant::now();
        let deadline = started + limits.deadline;
        let mut store = Store::new(self.0.module().engine(), Process::new(input, *limits, deadline));
        store.limiter(|process| process);
        let ending = match poll_until(deadline, self.start(&mut store, limits.fuel)) {
            None => Ending::Limit(Limit::Deadline),
            Some(Ok(())) => Ending::Exit(0),
            Some(Err(error)) => ending_of(&error),
        };
        let duration = started.elapsed();
        store.into_data().into_execution(ending, duration)
    }

    async fn start(&self, store: &mut Store<Process>, fuel: u64) -> wasmtime::Result<()> {
        store.set_fuel(fuel)?;
        store.fuel_async_yield_interval(Some(FUEL_BETWEEN_DEADLINE_CHECKS))?;
        let instance = self.0.instantiate_async(&mut *store).await?;
        instance.get_typed_func::<(), ()>(&mut *store, "_start")?.call_async(store, ()).await
    }
}

/// A guest never waits for anything, so its future needs no executor. Dropping it ends the guest.
fn poll_until<T>(deadline: Instant, guest: impl Future<Output = T>) -> Option<T> {
    let mut guest = pin!(guest);
    while Instant::now() < deadline {
        if let Poll::Ready(output) = guest.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return Some(output);
        }
    }
    None
}

fn ending_of(error: &wasmtime::Error) -> Ending {
    match (error.downcast_ref::<Stop>(), error.downcast_ref::<Trap>()) {
        (Some(Stop::Exit(code)), _) => Ending::Exit(*code),
        (Some(Stop::Limit(limit)), _) => Ending::Limit(*limit),
        (_, Some(Trap::OutOfFuel)) => Ending::Limit(Limit::Fuel),
        (_, Some(Trap::StackOverflow)) => Ending::Limit(Limit::CallStack),
        (_, Some(trap)) => Ending::Trap(trap.to_string()),
        (None, None) => Ending::Failure(format!("{error:#}")),
    }
}
