//! `enroll` and `revoke`. Both need the coordinator's own folder.

use super::{Context, private_file::PrivateFile};
use crate::cli::PartyName;
use crate::client::Client;
use crate::output::{Exit, bad_input, say};
use anyhow::{Context as _, Result};
use pgduel_proto::{Credentials, wire::PartyRef};
use serde_json::json;
use std::io::Write;
use std::path::Path;

impl From<&PartyName> for PartyRef {
    fn from(party: &PartyName) -> Self {
        Self { role: party.role.to_string(), name: party.name.clone() }
    }
}

pub(super) async fn enroll(
    context: &Context,
    party: &PartyName,
    url: &str,
    out: &Path,
) -> Result<Exit> {
    let url = Credentials::check_url(url).map_err(bad_input)?;
    let is_replaceable = |text: String| {
        text.is_empty()
            || Credentials::parse(&text)
                .is_ok_and(|old| (old.role, &old.name) == (party.role, &party.name))
    };
    let other = |old: &Path| {
        (!pgduel_source::read_text(old).is_ok_and(is_replaceable)).then_some("holds something else")
    };
    // Made first, so that no one is enrolled whose key cannot be saved.
    let file = PrivateFile::create(out, &context.target.dir, other)?;
    if !context.target.dir.join("store").exists() {
        say(&format!(
            "warning: {} has no store, so this starts a new fleet. To join one, use its coordinator's --dir.",
            context.target.dir.display()
        ));
    }
    let request = PartyRef::from(party);
    let enroll = async |mut client: Client| Ok(client.rpc.enroll(request.clone()).await?);
    let issued = context.target.local().once(enroll).await?;
    let text = Credentials::new(&request, url, issued.into_inner())?.to_text();
    let save = || {
        file.file().write_all(text.as_bytes())?;
        file.finish()
    };
    save().with_context(|| {
        format!("cannot write {}; revoke {} and enroll it again", out.display(), party.name)
    })?;
    let (dir, out) = (context.target.dir.display(), out.display());
    done(context, party, &format!("enrolled with the coordinator of {dir}; keep {out} private"))
}

pub(super) async fn revoke(context: &Context, party: &PartyName) -> Result<Exit> {
    let revoke = async |mut client: Client| Ok(client.rpc.revoke(PartyRef::from(party)).await?);
    context.target.local().once(revoke).await?;
    done(context, party, "revoked")
}

fn done(context: &Context, PartyName { role, name }: &PartyName, what: &str) -> Result<Exit> {
    say(&format!("{role} {name} is {what}"));
    context.print("", json!({ "role": role, "name": name }))
}
