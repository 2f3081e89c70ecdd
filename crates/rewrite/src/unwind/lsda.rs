//! Writes an LSDA with new call sites, and the old one's actions and types.

use std::ops::Range;

use bolt_web_analysis::unwind::{Lsda, encoding};
use bolt_web_isa::{NewAddress, Place};

use super::{put_relative, put_uleb};
use crate::Error;

pub(super) struct NewCallSite {
    /// Offsets from the start of the FDE.
    pub range: Range<u32>,
    pub landing_pad: Option<Place>,
    pub action: u64,
}

impl NewCallSite {
    pub fn append_to(self, sites: &mut Vec<Self>) {
        match sites.last_mut() {
            Some(last)
                if (last.range.end, last.landing_pad, last.action)
                    == (self.range.start, self.landing_pad, self.action) =>
            {
                last.range.end = self.range.end;
            }
            _ => sites.push(self),
        }
    }
}

/// Appends to `out`, which starts at `base`. `start` is the FDE's, and `address` says where a landing pad is.
pub(super) fn write(
    out: &mut Vec<u8>,
    base: NewAddress,
    old: &Lsda<'_>,
    start: NewAddress,
    sites: &[NewCallSite],
    address: impl Fn(Place) -> NewAddress,
) -> Result<(), Error> {
    // A pad is given by its distance from a base, by default the FDE's start, and a distance of 0 means none.
    let lowest = sites.iter().filter_map(|site| site.landing_pad).map(&address).min();
    let pad_base = lowest.map_or(start, |lowest| start.min(NewAddress(lowest.0 - 1)));
    if pad_base == start {
        out.push(encoding::OMIT);
    } else {
        out.push(encoding::PC_RELATIVE | encoding::SIGNED_32);
        put_relative(out, base, pad_base.0)?;
    }

    let mut table = Vec::new();
    for site in sites {
        let pad = site.landing_pad.map_or(0, |pad| address(pad) - pad_base);
        [site.range.start.into(), site.range.len() as u64, pad, site.action]
            .into_iter()
            .for_each(|field| put_uleb(&mut table, field));
    }
    let mut body = vec![encoding::ULEB];
    put_uleb(&mut body, table.len() as u64);
    body.extend(table.iter().chain(old.actions));

    out.push(old.type_encoding);
    let size = encoding::size(old.type_encoding).unwrap_or(0);
    if old.type_encoding != encoding::OMIT {
        put_uleb(out, (body.len() + size * old.types.len()) as u64);
    }
    out.extend(body);
    for &target in old.types.iter().rev() {
        let is_relative = target != 0 && !encoding::is_absolute(old.type_encoding);
        let value = if is_relative { target.wrapping_sub(base.0 + out.len() as u64) } else { target };
        if is_relative && size < 8 && !matches!(value as i64 >> (8 * size - 1), 0 | -1) {
            return Err(Error::OutOfReach);
        }
        out.extend(&value.to_le_bytes()[..size]);
    }
    out.extend(old.specifications);
    Ok(())
}
