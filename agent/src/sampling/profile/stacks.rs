//! Reads stacks from the profilers' texts.

use pgduel_model::profile::Stacks;

/// A paragraph for each stack, innermost first. The kernel's time goes to the function that called it.
pub(super) fn add_from_perf(listing: &str, stacks: &mut Stacks) {
    let frame = |line: &str| {
        let (address, name) = line.trim().split_once(' ')?;
        let is_users = u64::from_str_radix(address, 16).ok()? >> 63 == 0;
        is_users.then(|| plain(name))
    };
    for paragraph in listing.split("\n\n").filter(|text| text.contains('\t')) {
        let mut stack: Vec<_> = paragraph.lines().rev().filter_map(frame).collect();
        if stack.is_empty() {
            stack.push("[unknown]".into());
        }
        *stacks.entry(stack).or_default() += 1;
    }
}

/// An indented tree, whose counts include those of the callees.
pub(super) fn add_from_sample(report: &str, stacks: &mut Stacks) {
    let tree = report.lines().skip_while(|line| !line.starts_with("Call graph")).skip(1);
    let mut path = Vec::<(usize, String)>::new();
    let names =
        |path: &[(usize, String)]| path.iter().map(|(_, name)| name.clone()).collect::<Vec<_>>();
    for line in tree.take_while(|line| !line.trim().is_empty()) {
        let text = line.trim_start_matches([' ', '+', '!', ':', '|']);
        let Some((count, rest)) = text.split_once(' ') else { continue };
        let (Ok(count), Some((name, _))) = (count.parse::<u64>(), rest.split_once("  (in ")) else {
            path.clear();
            continue;
        };
        let indent = line.len() - text.len();
        path.retain(|(outer, _)| *outer < indent);
        stacks.entry(names(&path)).and_modify(|own| *own = own.saturating_sub(count));
        path.push((indent, plain(name)));
        *stacks.entry(names(&path)).or_default() += count;
    }
    stacks.retain(|_, count| *count > 0);
}

/// Without a symbol's version, or a compiler's suffix such as `.isra.0`, which a patch can change.
fn plain(name: &str) -> String {
    name.split(['@', '.']).find(|part| !part.is_empty()).unwrap_or(name).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_profilers_give_the_same_stacks() {
        let read = "\n\tffffffff81000000 [unknown]\n\t  f1 pread@@GLIBC\n\t  a2 scan.isra.0\n\t  a0 main\n\n";
        let perf =
            format!("{read}{read}\n\t  a3 scan\n\t  a0 main\n\n\n\t  a5 sort\n\t  a0 main\n\n");
        let sample = "Call graph:\n    4 Thread_1  (serial)\n      4 main  (in postgres) + 1  [0x1]\n        \
                      3 scan  (in postgres) + 2  [0x2]\n        + 2 pread  (in libc) + 3  [0x3]\n        \
                      1 sort  (in postgres) + 4  [0x4]\n\nTotal number in stack:\n   9 scan  (in postgres)\n";
        let expected = [("main scan", 1), ("main scan pread", 2), ("main sort", 1)]
            .map(|(stack, count)| (stack.split(' ').map(str::to_owned).collect(), count));
        for (add, text) in
            [(add_from_perf as fn(&str, &mut Stacks), &*perf), (add_from_sample, sample)]
        {
            let mut stacks = Stacks::new();
            add(text, &mut stacks);
            assert_eq!(stacks, expected.clone().into());
        }
    }
}
