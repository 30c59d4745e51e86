//! The password of an encrypted paste. It is never an argument, which other users of the machine could see.

use std::io::{IsTerminal, stdin};

use anyhow::{Context, ensure};

pub const VARIABLE: &str = "SPILLWAY_PASTE_PASSWORD";

pub fn in_environment() -> Option<String> {
    std::env::var(VARIABLE).ok().filter(|password| !password.is_empty())
}

/// Asks at the terminal, since standard input may be the paste.
pub fn choose() -> anyhow::Result<String> {
    if let Some(password) = in_environment() {
        return Ok(password);
    }
    let no_terminal = || format!("cannot ask for a password without a terminal: set {VARIABLE}");
    let typed = rpassword::prompt_password("Password: ").with_context(no_terminal)?;
    ensure!(!typed.is_empty(), "the password is empty");
    ensure!(rpassword::prompt_password("Again: ")? == typed, "the two passwords differ");
    Ok(typed)
}

/// The next password to try: from the terminal, or the next line of standard input. `None` if there is no more.
pub fn ask() -> Option<String> {
    let typed = match stdin().is_terminal() {
        true => rpassword::prompt_password("Password: "),
        false => stdin().lines().next()?,
    };
    typed.ok().filter(|password| !password.is_empty())
}
