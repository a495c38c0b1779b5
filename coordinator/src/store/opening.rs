//! Opens a store only if it is whole, and brings one of an earlier format up to date.

use super::folder::{FORMAT, Folder};
use super::{Store, database::Database, ledger::Ledger, lock::Lock};
use anyhow::{Result, anyhow, bail};
use std::{fs, sync::mpsc, time::Duration};

/// The database of format 1, as it was before the migration.
const FORMER_SLED: &str = "sled-format-1";
/// On damaged pages sled may go round in circles. This allows for a slow disk.
const PATIENCE: Duration = Duration::from_secs(20);
const SLOWEST_BYTES_A_SECOND: u64 = 2 << 20;

/// A copy of sled, which is safe to open.
pub(super) struct Probe {
    pub database: Option<Database>,
    /// Why it is not whole.
    pub damage: Option<String>,
    _copy: pgduel_proto::scratch::Folder,
}

impl Probe {
    pub(super) fn of(folder: &Folder, ledger: Option<Ledger>) -> Result<Self> {
        let copy = folder.copy_sled(&folder.place_for_copy()?)?;
        let path = copy.path().to_owned();
        let Ok(bytes) = path.join("db").metadata().map(|it| it.len()) else {
            return Ok(Self {
                database: None,
                damage: Some("sled/db is missing".into()),
                _copy: copy,
            });
        };
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || {
            let database = Database::open(path);
            let read = |it: &Database| Ok((it.tally()?.commits, it.matches_its_tally()?));
            sender.send(match database {
                Ok(database) => (read(&database), Some(database)),
                Err(error) => (Err(error), None),
            })
        });
        let read =
            receiver.recv_timeout(PATIENCE + Duration::from_secs(bytes / SLOWEST_BYTES_A_SECOND));
        let (state, database) = read.unwrap_or_else(|_| (Err(anyhow!("sled gave up")), None));
        let damage = match (state, ledger.unwrap_or_default().commits) {
            // sled describes this with its own debugging output.
            (Err(error), _)
                if matches!(error.downcast_ref(), Some(sled::Error::Corruption { .. })) =>
            {
                Some("sled has found its own files corrupt".into())
            }
            (Err(error), _) => Some(format!("sled cannot be read ({error:#})")),
            (Ok((commits, _)), due) if commits < due => {
                Some(format!("sled has only {commits} of its {due} commits"))
            }
            (Ok((_, matches)), _) => {
                (!matches).then(|| "sled's content does not match its checksum".into())
            }
        };
        Ok(Self { database, damage, _copy: copy })
    }
}

fn damaged(what: &str) -> anyhow::Error {
    anyhow!(
        "it is damaged: {what}. Nothing has been changed. `pgduel verify --repair` rebuilds it, and says what is lost."
    )
}

/// The ledger comes last, so a store that lacks only that was being made or migrated.
pub(super) fn is_unfinished(folder: &Folder) -> bool {
    folder.0.join("unfinished").exists()
}

pub(super) fn open(folder: &Folder, lock: Lock) -> Result<Store> {
    let format = folder.format()?;
    folder.clear_scratch();
    if format == Some(1) || is_unfinished(folder) || format.is_none() && !folder.has_data() {
        return make_current(folder, lock);
    } else if format.is_none() {
        bail!(damaged("the file `format` is missing or unreadable"));
    }
    let ledger = Ledger::read(folder)
        .ok_or_else(|| damaged("the file `ledger` is missing or unreadable"))?;
    let was_closed = ledger.vouches_for_sled(folder);
    if !was_closed && let Some(damage) = Probe::of(folder, Some(ledger))?.damage {
        bail!(damaged(&damage));
    }
    let store = Store::on(folder, lock)?;
    if store.tally()?.commits < ledger.commits {
        bail!(
            "it is damaged: sled has lost commits. `pgduel verify --repair` rebuilds it, and says what is lost."
        );
    } else if !was_closed {
        store.follow(&store.tally()?, true)?;
    }
    store.ready()
}

/// For a new store, or one of format 1. Each step can be done again after a kill.
fn make_current(folder: &Folder, lock: Lock) -> Result<Store> {
    let (former, mark) = (folder.0.join(FORMER_SLED), folder.0.join("unfinished"));
    if folder.sled().exists() && !is_unfinished(folder) && !former.exists() {
        // That format cannot show damage, so what sled's first read may destroy is kept.
        fs::rename(folder.copy_sled(&folder.0)?.path(), &former)?;
        log::info!(
            "upgrading the store to format {FORMAT}; {} can be deleted once `pgduel jobs` looks right",
            former.display()
        );
    }
    folder.replace(&mark, |_| Ok(()))?;
    // From here on, an earlier release keeps out.
    folder.set_format(FORMAT)?;
    let store = Store::on(folder, lock)?;
    store.start_tally(0, 0)?;
    store.copy_everything()?;
    fs::remove_file(mark)?;
    fs::File::open(&folder.0)?.sync_all()?;
    store.ready()
}
