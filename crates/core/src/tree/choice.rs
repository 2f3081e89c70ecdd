//! Choosing modules by name.

use wildmatch::WildMatch;

/// Which modules the user wants, by patterns with `*` and `?` for their file names.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "clap", derive(clap::Args), command(about = None, long_about = None))]
pub struct ModuleChoice {
    /// Take only programs and libraries whose file name matches; may be repeated
    #[cfg_attr(feature = "clap", arg(long = "module", value_name = "GLOB"))]
    pub modules: Vec<String>,
    /// Leave out programs and libraries whose file name matches; may be repeated
    #[cfg_attr(feature = "clap", arg(long = "skip-module", value_name = "GLOB"))]
    pub skipped_modules: Vec<String>,
}

impl ModuleChoice {
    /// `names` are those of one file, which has several if it has hard links.
    pub fn takes(&self, names: &[&str]) -> bool {
        takes(&self.modules, &self.skipped_modules, names)
    }

    /// The patterns that match none of `names`, and so may be mistyped.
    pub fn unmatched(&self, names: &[&str]) -> Vec<&str> {
        let patterns = self.modules.iter().chain(&self.skipped_modules).map(String::as_str);
        patterns.filter(|pattern| !matches(pattern, names)).collect()
    }
}

pub(crate) fn takes(wanted: &[String], skipped: &[String], names: &[&str]) -> bool {
    let any_matches = |patterns: &[String]| patterns.iter().any(|pattern| matches(pattern, names));
    (wanted.is_empty() || any_matches(wanted)) && !any_matches(skipped)
}

fn matches(pattern: &str, names: &[&str]) -> bool {
    let pattern = WildMatch::new(pattern);
    names.iter().any(|name| pattern.matches(name))
}
