//! Checks that every CPU's tests share.

use crate::{BranchKind, Code, Distances, Emit, Environment, NewAddress, Register, Section, Target};

pub const NEAR: Distances = Distances { to_old: 1 << 16, to_new: 1 << 16 };

/// Assembles what `write` emits, and links it at `address`.
pub fn linked<I: Emit>(
    environment: Environment,
    address: u64,
    distances: Distances,
    value: impl Fn(Target) -> u64,
    write: impl FnOnce(&mut Code),
) -> Vec<u8> {
    let mut code = Code::new(environment);
    code.add_part(Section::Main);
    write(&mut code);
    let mut assembled = code.assemble::<I>(distances).unwrap();
    assembled.link::<I>([NewAddress(address); 2], environment, value).unwrap();
    std::mem::take(&mut assembled.bytes[0])
}

/// Puts a label at both ends of each form's reach and one instruction further. Inside, the branch must have that form,
/// and outside a longer one. `follow` gives the address to which the bytes at an address lead when the branch is taken.
pub fn check_reach<I: Emit>(kind: BranchKind, step: i64, scratch: Register, follow: impl Fn(&[u8], u64) -> u64) {
    const BASE: u64 = 1 << 32;
    let forms = I::branch_forms(kind);
    for (index, form) in forms.iter().enumerate() {
        for (limit, outwards) in [(form.reach.0, -step), (form.reach.1, step)] {
            let limit = limit - limit % step;
            let mut out = vec![0; form.size.into()];
            let branch = crate::Branch { kind, target: Target::Old(0), scratch: Some(scratch) };
            let to = BASE.wrapping_add_signed(limit);
            I::write_branch(&mut out, &branch, BASE, to, Environment::default());
            assert_eq!(follow(&out, BASE), to, "{kind:?} form {index} at {limit}");

            if index + 1 == forms.len() {
                let mut code = Code::default();
                code.add_part(Section::Main);
                code.branch(kind, Target::Old(0), Some(scratch));
                let far = Distances { to_old: i64::MAX, to_new: i64::MAX };
                let link = |to| {
                    code.assemble::<I>(far).unwrap().link::<I>([NewAddress(BASE); 2], Environment::default(), |_| to)
                };
                assert!(link(to).is_ok() && link(to.wrapping_add_signed(outwards)).is_err());
            } else {
                for (distance, fits) in [(limit, true), (limit + outwards, false)] {
                    let (bytes, at, label) = branch_across::<I>(kind, scratch, distance, form.size.into(), BASE);
                    assert_eq!(bytes.len() == form.size.into(), fits, "{kind:?} form {index} at {distance}");
                    assert_eq!(follow(&bytes, at), label, "{kind:?} form {index} at {distance}");
                }
            }
        }
    }
}

/// Returns the bytes and address of a branch to a label that is `distance` away if the branch takes `size` bytes, and
/// the label's address.
fn branch_across<I: Emit>(
    kind: BranchKind,
    scratch: Register,
    distance: i64,
    size: i64,
    base: u64,
) -> (Vec<u8>, u64, u64) {
    let filler = vec![0; if distance < 0 { -distance } else { distance - size } as usize];
    let bytes = linked::<I>(
        Environment::default(),
        base,
        NEAR,
        |_| unreachable!(),
        |code| {
            let label = code.label();
            if distance < 0 {
                code.bind(label);
                code.bytes(&filler);
            }
            code.branch(kind, Target::Label(label), Some(scratch));
            if distance >= 0 {
                code.bytes(&filler);
                code.bind(label);
            }
        },
    );
    if distance < 0 {
        (bytes[filler.len()..].to_vec(), base + filler.len() as u64, base)
    } else {
        (bytes[..bytes.len() - filler.len()].to_vec(), base, base + bytes.len() as u64)
    }
}
