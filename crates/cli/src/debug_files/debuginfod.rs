//! The cache of debug files that gdb and elfutils share, and the servers that fill it. See debuginfod(8).

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs, io};

use anyhow::{Context, Result, bail, ensure};

use crate::files::{self, Input};
use crate::terminal;

const DEFAULT_TIMEOUT_SECONDS: u64 = 90;

/// Where the debug file with that build id is kept.
pub fn cached(build_id: &str) -> Option<PathBuf> {
    let folder = |variable| env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
    let old_default = || Some(env::home_dir()?.join(".debuginfod_client_cache")).filter(|path| path.is_dir());
    let caches = || folder("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache =
        folder("DEBUGINFOD_CACHE_PATH").or_else(old_default).or_else(|| Some(caches()?.join("debuginfod_client")));
    Some(cache?.join(build_id).join("debuginfo"))
}

pub fn servers() -> Result<Vec<String>> {
    let list = env::var("DEBUGINFOD_URLS").unwrap_or_default();
    // The list may also hold policies, such as `ima:ignore`.
    let urls = list.split_whitespace().filter(|word| !word.starts_with("ima:"));
    let with_scheme = |url: &str| if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
    let servers = Vec::from_iter(urls.map(with_scheme));
    ensure!(!servers.is_empty(), "--debuginfod needs the addresses of servers in DEBUGINFOD_URLS");
    Ok(servers)
}

/// Puts the first file that `fits` into the cache. A failure costs only names, so it is a warning.
pub fn fetch(build_id: &str, owner: &str, fits: impl Fn(&[u8]) -> bool) -> Result<Option<Input>> {
    let path = cached(build_id).context("there is no home folder: set DEBUGINFOD_CACHE_PATH")?;
    let mut failures = Vec::new();
    for server in servers()? {
        let url = format!("{}/buildid/{build_id}/debuginfo", server.trim_end_matches('/'));
        let download = || -> Result<Input> {
            let mut body = agent().get(&url).call()?.into_body();
            terminal::note(format_args!("note: fetching the debug file of {owner}"));
            fs::create_dir_all(path.with_file_name("")).with_context(|| format!("cannot write {}", path.display()))?;
            let limit = number("DEBUGINFOD_MAXSIZE").unwrap_or(u64::MAX);
            files::write(&path, |out| io::copy(&mut body.with_config().limit(limit).reader(), out).map(drop))?;
            let file = Input::open(&path)?;
            if !fits(&file) {
                fs::remove_file(&path)?;
                bail!("it sent another file");
            }
            Ok(file)
        };
        match download() {
            Ok(file) => return Ok(Some(file)),
            Err(error) if matches!(error.downcast_ref(), Some(ureq::Error::StatusCode(404))) => {}
            // The address may hold a password.
            Err(error) => failures.push(format!("; {}: {error:#}", server.rsplit('@').next().unwrap_or_default())),
        }
    }
    terminal::note(format_args!("warning: no server gave the debug file of {owner}{}", failures.concat()));
    Ok(None)
}

fn agent() -> ureq::Agent {
    let patience = Some(Duration::from_secs(number("DEBUGINFOD_TIMEOUT").unwrap_or(DEFAULT_TIMEOUT_SECONDS)));
    ureq::Agent::config_builder().timeout_connect(patience).timeout_recv_response(patience).build().into()
}

fn number(variable: &str) -> Option<u64> {
    env::var(variable).ok()?.parse().ok().filter(|&number| number > 0)
}
