//! 200 random damages to a store of 20 jobs. It panics at any that reads short or is not repaired.

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/support/mod.rs"]
mod support;

use support::{Fate, Victim};

fn main() {
    let (victim, mut random) = (Victim::new(), fastrand::Rng::with_seed(200));
    let fates: Vec<_> = (0..200).map(|_| victim.check(&victim.damage(&mut random))).collect();
    let whole = fates.iter().filter(|fate| **fate == Fate::ReadWhole).count();
    println!(
        "{whole} were read whole, {} were refused with the damage named, and none read short",
        fates.len() - whole
    );
}
