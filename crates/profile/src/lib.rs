//! Reads, merges, reports and exports bolt-web profiles.
