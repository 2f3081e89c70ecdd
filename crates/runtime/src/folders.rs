//! Where the profile goes if the user has not said.
//!
//! Not in the working folder: programs look at that, and runs from different ones would not add up. It goes beside the
//! instrumented file, or else in a folder that only this user can write to.

use crate::environment::Environment;
use crate::sys::{self, Result};
use crate::text::Text;
use crate::{arch, proc};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Folder {
    OfModule,
    /// `$XDG_STATE_HOME/bolt-web`, or `$HOME/.local/state/bolt-web`.
    InHome,
    /// `/var/tmp/bolt-web-UID`, for a user with no home.
    InTemporary,
}

impl Folder {
    /// Sets `path`, and makes the folder if it is one of the user's.
    #[inline(never)]
    pub fn find(self, environment: &mut Environment, path: &mut Text, scratch: &mut Text) -> Result {
        let settings = &environment.settings;
        match self {
            Self::OfModule => return of_module(environment, path, scratch),
            Self::InHome => {
                let is_set = settings.state_home.as_bytes().starts_with(b"/");
                path.set(if is_set { &settings.state_home } else { &settings.home }.as_bytes());
                require_own_ancestor(path.as_bytes(), scratch)?;
                path.push(if is_set { b"" } else { b"/.local/state" }).push(b"/bolt-web");
            }
            Self::InTemporary => drop(path.set(b"/var/tmp/bolt-web-").push_number(sys::effective_user().into(), 10, 1)),
        }
        make_all(path.as_bytes(), 0o700, scratch);
        let status = sys::status(path.as_c_str(), sys::AT_SYMLINK_NOFOLLOW)?;
        let is_private = status.is_folder() && status.owner == sys::effective_user() && status.mode & 0o022 == 0;
        if is_private { Ok(()) } else { Err(sys::EACCES) }
    }
}

fn of_module(environment: &mut Environment, path: &mut Text, scratch: &mut Text) -> Result {
    if proc::mapped_file(arch::config_address(), &mut environment.buffer, scratch, path).is_err() {
        path.set(environment.executable());
    }
    // Code that was loaded from memory has no folder.
    let last_slash = path.as_bytes().iter().rposition(|&byte| byte == b'/');
    let end = last_slash.filter(|_| !path.as_bytes().starts_with(b"/memfd:")).ok_or(sys::ENOENT)?;
    path.truncate(end);
    Ok(())
}

/// `sudo` may keep `$HOME`, and root's folders must not appear in another user's home.
fn require_own_ancestor(path: &[u8], scratch: &mut Text) -> Result {
    let ends = (1..=path.len()).rev().filter(|&end| path.starts_with(b"/") && ends_name(path, end));
    let nearest = ends.filter_map(|end| sys::status(scratch.set(&path[..end]).as_c_str(), 0).ok()).next();
    if nearest.is_some_and(|status| status.owner == sys::effective_user()) { Ok(()) } else { Err(sys::EACCES) }
}

/// As `mkdir -p`. Whoever uses the folder learns of a failure.
#[inline(never)]
pub fn make_all(folder: &[u8], mode: usize, scratch: &mut Text) {
    for end in (1..=folder.len()).filter(|&end| ends_name(folder, end)) {
        let _ = sys::make_folder(scratch.set(&folder[..end]).as_c_str(), mode);
    }
}

fn ends_name(path: &[u8], end: usize) -> bool {
    path.get(end).is_none_or(|&byte| byte == b'/')
}
