//! A build of an arm that counts some of its lines. It is never timed.

use super::gcov::{Gcov, Listing};
use super::notes::{self, Note};
use super::{patch::Marked, shim};
use crate::{files, installation::Installation, workspace::Workspace};
use anyhow::Result;
use pgduel_model::{Digest, event::Function};
use pgduel_source::Lines;
use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::{fs, rc::Rc};

/// The tag of a summary that comes early among an object's counters, and differs between equal runs.
const SUMMARY: [u8; 4] = 0xa100_0000_u32.to_ne_bytes();
const SUMMARY_BYTES: usize = 16;

pub(crate) struct Probe {
    /// Whose servers it stands in for.
    pub arm: usize,
    pub installation: Installation,
    pub(super) build: PathBuf,
    pub(super) gcov: Gcov,
    pub(super) marked: Marked,
}

/// Of the marked lines, and of their functions.
#[derive(Clone, Default)]
pub(crate) struct Counts {
    pub lines: BTreeMap<(String, u32), u64>,
    /// By file and the place among its marked functions, and name: the calls.
    functions: BTreeMap<(String, usize, String), u64>,
    /// Of all lines in the marked files.
    pub nearby: u64,
}

impl Counts {
    fn add(&mut self, more: &Self) {
        more.lines.iter().for_each(|(key, it)| *self.lines.entry(key.clone()).or_default() += it);
        for (key, calls) in &more.functions {
            *self.functions.entry(key.clone()).or_default() += calls;
        }
        self.nearby += more.nearby;
    }
}

/// Reads the counters that a probe's processes have written.
pub(crate) struct Reader<'a> {
    probe: &'a Probe,
    workspace: &'a Workspace,
    notes: Vec<Note>,
    /// Every marked line and function that the compiler counts, at zero.
    pub blank: Counts,
    /// By note and counters. Many steps leave the same.
    known: RefCell<HashMap<(usize, Digest), Rc<Counts>>>,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(probe: &'a Probe, workspace: &'a Workspace) -> Result<Self> {
        let notes = workspace.account.acting(|| {
            let notes = notes::read(&probe.build)?;
            notes.iter().enumerate().try_for_each(|(at, it)| it.restore(&probe.build, at))?;
            Ok(notes)
        })?;
        let (blank, known) = Default::default();
        let mut reader = Self { probe, workspace, notes, blank, known };
        reader.clear()?;
        for note in &reader.notes {
            let counts = reader.ask(note)?;
            reader.blank.add(&counts);
        }
        Ok(reader)
    }

    /// A process that has counters keeps a file here, named by its id. It starts empty.
    pub(crate) fn new_roll(&self) -> Result<PathBuf> {
        let roll = shim::roll(self.workspace);
        self.workspace
            .account
            .acting(|| files::remove_tree(&roll).and_then(|()| Ok(fs::create_dir(&roll)?)))?;
        Ok(roll)
    }

    pub(crate) fn clear(&self) -> Result<()> {
        self.workspace.account.acting(|| {
            // Most are not there.
            self.notes.iter().for_each(|it| drop(fs::remove_file(it.path.with_extension("gcda"))));
            Ok(())
        })
    }

    /// Since the last `clear`.
    pub(crate) fn read(&self) -> Result<Counts> {
        let mut all = self.blank.clone();
        for (number, note) in self.notes.iter().enumerate() {
            let read = || Ok(fs::read(note.path.with_extension("gcda")).ok());
            let Some(mut bytes) = self.workspace.account.acting(read)? else { continue };
            if let Some(word) = bytes.chunks(4).take(5).position(|word| word == SUMMARY) {
                bytes.drain(4 * word..bytes.len().min(4 * word + SUMMARY_BYTES));
            }
            let key = (number, Digest::of(&bytes));
            let known = self.known.borrow().get(&key).cloned();
            let counts = known.map_or_else(|| self.ask(note).map(Rc::new), Ok)?;
            all.add(&counts);
            self.known.borrow_mut().insert(key, counts);
        }
        Ok(all)
    }

    fn ask(&self, note: &Note) -> Result<Counts> {
        let mut counts = Counts::default();
        let listings = self.probe.gcov.read(&self.workspace.account, &note.path)?;
        for Listing { file, functions, lines } in note.own(listings) {
            let Some(marked) = self.probe.marked.get(&file) else { continue };
            for line in lines {
                // A longjmp can make the arithmetic on a function's arcs come out below zero.
                let count = line.count.max(0) as u64;
                counts.nearby += count;
                if marked.numbers.contains(&line.line_number) {
                    *counts.lines.entry((file.clone(), line.line_number)).or_default() += count;
                }
            }
            for it in functions {
                if let Some(at) =
                    marked.functions.iter().position(|own| own.contains(&it.start_line))
                {
                    *counts.functions.entry((file.clone(), at, it.name)).or_default() +=
                        it.execution_count;
                }
            }
        }
        Ok(counts)
    }

    /// The files with a change that the compiler has not counted, as where that is not compiled at all.
    pub(crate) fn uncounted(&self) -> impl Iterator<Item = &String> {
        let is_missed = |(file, marked): &(&String, &Lines)| {
            let has = |at| self.blank.functions.keys().any(|key| (&key.0, key.1) == (*file, at));
            let has_lines = self.blank.lines.keys().any(|(own, _)| own == *file);
            !(0..marked.functions.len()).all(has) || marked.functions.is_empty() && !has_lines
        };
        self.probe.marked.iter().filter(is_missed).map(|(file, _)| file)
    }

    /// Each with its calls, and with the runs of its marked lines if any of those is counted.
    pub(crate) fn functions(&self, counts: &Counts) -> Vec<(Function, u64, Option<u64>)> {
        let describe = |((file, at, name), calls): (&(String, usize, String), &u64)| {
            let extent = &self.probe.marked[file].functions[*at];
            let lines =
                counts.lines.range((file.clone(), *extent.start())..=(file.clone(), *extent.end()));
            // A template's lines belong to all that are made from it.
            let runs =
                lines.map(|(_, runs)| if *calls > 0 { *runs } else { 0 }).reduce(|a, b| a + b);
            (Function { file: file.clone(), name: name.clone() }, *calls, runs)
        };
        counts.functions.iter().map(describe).collect()
    }
}
