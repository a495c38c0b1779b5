//! A stage's `script` and `files`.

use super::node::{Names, Node, Table};
use super::{Result, workload::Reader};
use crate::plan::{DataFile, Script};

impl Reader<'_> {
    /// `None` for a `file` of plain SQL, which pgduel runs itself.
    pub(super) fn script(&mut self, action: Node, names: &Names) -> Result<Option<Script>> {
        let items = action.items();
        for item in &items {
            let script = self.inputs.script(&item.text(names)?, action.key == "script");
            match script.map_err(|cause| item.error(cause).of_values())? {
                Some(_) if items.len() > 1 => {
                    return Err(item.error(
                        "psql or pg_restore runs this file, so give it a stage of its own",
                    ));
                }
                Some(script) => return Ok(Some(script)),
                None => {}
            }
        }
        Ok(None)
    }

    pub(super) fn data_files(&mut self, stage: &Table, names: &Names) -> Result<Vec<DataFile>> {
        let mut all: Vec<DataFile> = Vec::new();
        for item in stage.sections("files") {
            let files = self.inputs.data_files(&item.text(names)?);
            for file in files.map_err(|cause| item.error(cause).of_values())? {
                match all.iter().find(|other| other.name == file.name) {
                    Some(other) if *other == file => {}
                    Some(_) => {
                        return Err(item.error(format!(
                            "two files are named {}, and all go into one folder",
                            file.name
                        )));
                    }
                    None => all.push(file),
                }
            }
        }
        Ok(all)
    }
}
