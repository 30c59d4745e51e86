//! Stories told to the real binary, on the embedded profile and on the services of `compose/stack`.

#[macro_use]
mod support;

mod spine;
