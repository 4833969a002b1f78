//! `//src/lib/fuchsia-async`

use std::future::Future;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};

/// src/lib/fuchsia-async/src/runtime/fuchsia/task.rs at 2b2b8bded62f
#[must_use]
pub struct Task<T>(PhantomData<T>);

impl<T: Send + 'static> Task<T> {
    pub fn spawn(future: impl Future<Output = T> + Send + 'static) -> Task<T> {
        unimplemented!()
    }
}

impl<T: 'static> Future for Task<T> {
    type Output = T;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        unimplemented!()
    }
}

/// src/lib/fuchsia-async/src/runtime/fuchsia/task.rs at 2b2b8bded62f
pub async fn unblock<T: 'static + Send>(f: impl 'static + Send + FnOnce() -> T) -> T {
    unimplemented!()
}

/// src/lib/fuchsia-async/src/runtime/fuchsia/executor/local.rs at f53b58318393
pub struct LocalExecutor(PhantomData<*const ()>);

impl LocalExecutor {
    pub fn new() -> Self {
        unimplemented!()
    }
    pub fn run_singlethreaded<F: Future>(&mut self, main_future: F) -> F::Output {
        unimplemented!()
    }
}
