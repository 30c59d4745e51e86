//! Aggregates and window functions. Each is worked out from those of DataFusion's that are right: `group` and `window`
//! build the step, `functions` says what each call becomes, and `builtin_calls` collects DataFusion's calls.

mod builtin_calls;
mod functions;
mod group;
mod input_order;
mod sliding_window;
mod window;

pub(super) use self::group::group;
pub(super) use self::window::window;
