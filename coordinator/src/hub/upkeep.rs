//! What the store's owner asks of a store that is in use.

use super::{Hub, Result, internal};
use crate::store::{Findings, Pruned};

impl Hub {
    pub(crate) fn verify(&self) -> Result<Findings> {
        let _alone = self.state();
        self.store.verify().map_err(internal)
    }

    pub(crate) fn prune(&self, before: u64, is_dry_run: bool) -> Result<Pruned> {
        let _alone = self.state();
        self.store.prune(before, is_dry_run).map_err(internal)
    }

    pub(crate) fn evict_spare_files(&self) {
        let _alone = self.state();
        if let Err(error) = self.store.evict_spare_files() {
            log::warn!("cannot evict old sources: {error:#}");
        }
    }
}
