//! Aggregates and window functions. Each is worked out from those of DataFusion's that are right: `group` and `window`
//! build the step, `functions` says what each call becomes, and `parts` collects what the step must work out.

mod functions;
mod group;
mod input_order;
mod parts;
mod recomputed;
mod window;

pub(super) use self::group::group;
pub(super) use self::window::window;
