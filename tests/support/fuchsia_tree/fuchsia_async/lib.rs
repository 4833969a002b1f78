//! `//src/lib/fuchsia-async`

use futures::future::{FutureExt, RemoteHandle};
use std::future::Future;
use std::pin::Pin;
use std::task::{Context, Poll};

/// src/lib/fuchsia-async/src/runtime/fuchsia/task.rs at 2b2b8bded62f
#[must_use]
pub struct Task<T>(RemoteHandle<T>);

impl<T: Send + 'static> Task<T> {
    pub fn spawn(future: impl Future<Output = T> + Send + 'static) -> Task<T> {
        let (future, handle) = future.remote_handle();
        std::thread::spawn(|| futures::executor::block_on(future));
        Self(handle)
    }
}

impl<T: 'static> Future for Task<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        self.0.poll_unpin(cx)
    }
}

/// src/lib/fuchsia-async/src/runtime/fuchsia/task.rs at 2b2b8bded62f
pub async fn unblock<T: 'static + Send>(f: impl 'static + Send + FnOnce() -> T) -> T {
    let (sender, receiver) = futures::channel::oneshot::channel();
    std::thread::spawn(move || drop(sender.send(f())));
    receiver.await.expect("the blocking call panicked")
}
