//! What `log.c` needs to know of a function.

use bolt_web_profile::demangle;

use super::Problem;
use super::link::Constants;
use super::names::without_parameters;

/// A line must fit the 4096 bytes that go through a pipe in one piece.
const MOST_ARGUMENTS: usize = 16;
const LONGEST_NAME: usize = 256;
/// With the quotes, the last escape, an ellipsis and a separator.
const LONGEST_STRING: usize = 216;
const LONGEST_NUMBER: usize = 28;
/// The fields of `struct line`, the brackets and the newline.
const LINE_OVERHEAD: usize = 24;

/// A second return would find the thunk's frame gone.
const RETURN_TWICE: [&str; 5] = ["setjmp", "sigsetjmp", "vfork", "getcontext", "savectx"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum LogType {
    Int = b'i',
    Long = b'l',
    Hex = b'x',
    String = b's',
    Double = b'd',
}

/// `symbol` is the function's name, and `window` has what a thunk needs to call it.
pub(super) fn constants(
    symbol: &str,
    arguments: &[LogType],
    returns: Option<LogType>,
    window: Constants,
) -> Result<Constants, Problem> {
    if arguments.len() > MOST_ARGUMENTS {
        return Err(format!("at most {MOST_ARGUMENTS} arguments can be logged"));
    }
    if returns.is_some() && RETURN_TWICE.contains(&symbol.split('@').next().unwrap_or(symbol).trim_start_matches('_')) {
        return Err(format!(r#"{symbol} returns twice, so its result cannot be logged; leave out "returns""#));
    }
    let readable = demangle(symbol);
    let mut name = Vec::from_iter(without_parameters(&readable).bytes().flat_map(u8::escape_ascii));
    name.truncate(LONGEST_NAME);
    let longest = |&kind: &LogType| if kind == LogType::String { LONGEST_STRING } else { LONGEST_NUMBER };
    let size = LINE_OVERHEAD + name.len() + arguments.iter().chain(&returns).map(longest).sum::<usize>();
    let types = arguments.iter().map(|&kind| kind as u8);
    let signature = [returns.map_or(0, |kind| kind as u8)].into_iter().chain(types).chain([0]).chain(name).chain([0]);
    Ok(Constants { value: size.next_multiple_of(16) as u64, signature: signature.collect(), ..window })
}
