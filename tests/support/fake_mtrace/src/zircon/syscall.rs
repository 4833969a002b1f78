//! The entry point. It is a plain function, so the resource handle says which kernel is meant, and
//! tests can run side by side.

#![allow(unsafe_code)]

use super::{Kernel, BAD_HANDLE};
use std::sync::{Arc, Mutex, Weak};

/// Handle `n + 1` is the debug resource of kernel `n`.
static KERNELS: Mutex<Vec<Weak<Mutex<Kernel>>>> = Mutex::new(Vec::new());

/// Returns the kernel's debug resource.
pub fn register(kernel: &Arc<Mutex<Kernel>>) -> u32 {
    let mut kernels = KERNELS.lock().unwrap();
    kernels.push(Arc::downgrade(kernel));
    kernels.len() as u32
}

/// `zx_mtrace_control`, for the kernel whose [`resource`](crate::FakeKernel::resource) is `handle`.
///
/// # Safety
///
/// Unless `ptr_size` is 0, `ptr` points to that many bytes, which the call may read and write.
pub unsafe extern "C" fn mtrace_control(
    handle: u32,
    kind: u32,
    action: u32,
    options: u32,
    ptr: *mut u8,
    ptr_size: usize,
) -> i32 {
    let index = (handle as usize).wrapping_sub(1);
    let Some(kernel) = KERNELS.lock().unwrap().get(index).and_then(Weak::upgrade) else {
        return BAD_HANDLE;
    };
    let bytes = match ptr_size {
        0 => &mut [][..],
        // SAFETY: The caller promises this.
        _ => unsafe { std::slice::from_raw_parts_mut(ptr, ptr_size) },
    };
    let status = kernel.lock().unwrap().control(kind, action, options, bytes);
    status
}
