//! The controller's kernel on Linux, over `perf_event_open`.
