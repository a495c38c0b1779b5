//! Who may call, and as what.

use super::{Hub, Result, internal};
use crate::{authority::Authority, store::Batch};
use pgduel_model::job::LOCAL_AGENT;
use pgduel_model::{Digest, limits};
use pgduel_proto::{Party, wire::Enrolment};
use tonic::Status;

#[derive(Clone)]
pub(crate) enum Caller {
    /// Through the Unix socket, which only the store's owner can reach.
    Owner,
    Enrolled {
        role: Party,
        name: String,
        certificate: Digest,
    },
}

impl Caller {
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Owner => LOCAL_AGENT,
            Self::Enrolled { name, .. } => name,
        }
    }

    pub(crate) fn submitter(&self) -> String {
        match self {
            Self::Owner => owner_name(),
            Self::Enrolled { name, .. } => name.clone(),
        }
    }
}

/// Of the user that this process runs as, or else that user's number.
pub fn owner_name() -> String {
    let uid = nix::unistd::Uid::effective();
    nix::unistd::User::from_uid(uid).ok().flatten().map_or(uid.to_string(), |user| user.name)
}

fn not_welcome() -> Status {
    Status::unauthenticated("these credentials have been revoked. Enroll again for new ones.")
}

impl Hub {
    pub(crate) fn identify(&self, certificate: Digest) -> Result<Caller> {
        let (role, name) =
            self.store.party(certificate).map_err(internal)?.ok_or_else(not_welcome)?;
        Ok(Caller::Enrolled { role, name, certificate })
    }

    /// For calls that last, and so may outlive their credentials.
    pub(crate) fn check_still_welcome(&self, caller: &Caller) -> Result<()> {
        match caller {
            Caller::Owner => Ok(()),
            Caller::Enrolled { certificate, .. } => self.identify(*certificate).map(drop),
        }
    }

    /// Made at first use.
    pub(crate) fn authority(&self) -> Result<Authority> {
        let _alone = self.state();
        if let Some(authority) = self.store.authority().map_err(internal)? {
            return Ok(authority);
        }
        self.check_room(0)?;
        let (authority, mut batch) = (Authority::generate().map_err(internal)?, Batch::default());
        batch.authority(&authority);
        log::info!(
            "this store now has a new certificate authority, so no credentials from another store work with it"
        );
        self.commit(batch).map(|()| authority)
    }

    pub(crate) fn enroll(&self, role: Party, name: &str) -> Result<Enrolment> {
        limits::check_name(name).map_err(Status::invalid_argument)?;
        if [LOCAL_AGENT, "any"].contains(&name) {
            return Err(Status::invalid_argument(format!("the name `{name}` is reserved")));
        }
        let (certificate, issued) = self.authority()?.enroll(name).map_err(internal)?;
        let _alone = self.writable_state()?;
        if self.store.certificate(role, name).map_err(internal)?.is_some() {
            let advice = format!(
                "{role} {name} is already enrolled. To replace its credentials, first run `pgduel revoke {role} {name}`."
            );
            return Err(Status::invalid_argument(advice));
        }
        let mut batch = Batch::default();
        batch.enroll(role, name, certificate);
        self.commit(batch).map(|()| issued)
    }

    pub(crate) fn revoke(&self, role: Party, name: &str) -> Result<()> {
        let mut state = self.urgently_writable_state()?;
        let certificate = self.store.certificate(role, name).map_err(internal)?;
        let certificate = certificate
            .ok_or_else(|| Status::not_found(format!("no {role} {name} is enrolled")))?;
        let mut batch = Batch::default();
        batch.revoke(role, name, certificate);
        self.commit(batch)?;
        if role == Party::Agent {
            self.drop_link(&mut state, name, not_welcome())?;
            state.departed.remove(name);
        }
        self.changed.send_replace(());
        Ok(())
    }
}
