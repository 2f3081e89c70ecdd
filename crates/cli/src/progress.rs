//! A progress bar on stderr, shown only on a terminal and only once the work has proved long.

use std::time::{Duration, Instant};

use bolt_web_core::Stage;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

const PATIENCE: Duration = Duration::from_millis(300);

/// The bar is wiped when this is dropped.
pub struct Progress {
    bar: ProgressBar,
    start: Instant,
}

impl Default for Progress {
    fn default() -> Self {
        let style = ProgressStyle::with_template("{msg:24} {wide_bar} {percent:>3}%").expect("the template is valid");
        Self {
            bar: ProgressBar::hidden().with_style(style).with_finish(ProgressFinish::AndClear),
            start: Instant::now(),
        }
    }
}

impl Progress {
    /// For a job that follows others, which took `earlier` in all.
    pub fn after(earlier: Duration) -> Self {
        let bar = Self::default();
        Self { start: bar.start.checked_sub(earlier).unwrap_or(bar.start), ..bar }
    }

    /// Shows a step of a rewrite.
    pub fn follow(&self, step: bolt_web_core::Progress) {
        self.follow_as(&step.stage.to_string(), step);
    }

    pub fn follow_as(&self, caption: &str, step: bolt_web_core::Progress) {
        match step.stage {
            Stage::Copying if step.done == 0 => {
                crate::memory::release_free_memory();
                crate::memory::keep_free_memory();
            }
            Stage::Linking | Stage::Writing => crate::memory::release_free_memory(),
            Stage::Verifying => crate::memory::keep_free_memory(),
            _ => {}
        }
        self.update(caption, step.done, step.total);
    }

    pub fn update(&self, stage: &str, done: u64, total: u64) {
        if self.start.elapsed() < PATIENCE {
            return;
        }
        if self.bar.message() != stage {
            self.bar.finish_and_clear();
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
            self.bar.set_message(stage.to_owned());
            self.bar.reset();
        }
        self.bar.update(|state| {
            state.set_len(total);
            state.set_pos(done);
        });
    }
}
