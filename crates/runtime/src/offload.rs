//! Keeps work on large inputs from holding up other calls.

use tokio::task::{JoinError, spawn_blocking};

const INLINE_BYTES: usize = 64 << 10;

/// Does work that takes time in proportion to `bytes`, off the async threads if they are many.
pub async fn off_thread_if_large<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    if bytes <= INLINE_BYTES { work() } else { off_thread(work).await }
}

/// Does work that may block, and panics if it does.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match spawn_blocking(work).await.map_err(JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and will drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}
