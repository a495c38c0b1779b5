use super::*;

#[test]
fn password_is_hidden_however_it_is_written_and_the_rest_stays() {
    // `@` stands for each secret.
    for (text, secret) in [
        ("CREATE ROLE r LOGIN PASSWORD '@' VALID UNTIL 'infinity'", "it''s é"),
        ("alter user r encrypted password\n E'@'; SELECT 'x'", r"a\'b"),
        ("ALTER ROLE r PASSWORD'@'", "s3cret"),
        ("ALTER ROLE r PASSWORD /* new */ $p$@$p$; SELECT 1", "a ' $$ b"),
        ("EXECUTE 'CREATE ROLE r PASSWORD ''@'''; SELECT 1", "a b"),
        ("OPTIONS (user 'me', password '@', sslpassword '@')", "a,b)"),
        ("OPTIONS (SET \"password\" '@')", "s3cret"),
        ("CONNECTION 'host=h password=@ dbname=d' PUBLICATION p", "a;b''c"),
        ("CONNECTION 'host=h password = ''@'' dbname=d'", "a b"),
        ("SELECT dblink('password=@','SELECT 1')", "s3cret"),
        ("SELECT dblink('password=' || '@', 'SELECT 1')", "s3cret"),
        ("SET app.api_key TO '@'; SELECT set_config('app.secret', '@', false)", "s3cret"),
        ("PGPASSWORD=@ psql -c 'SELECT 1'", r"a\ b"),
        ("export PGPASSWORD=\"@\"; GITHUB_TOKEN=@; psql", "s3cret"),
        (r"psql -c 'CREATE ROLE r PASSWORD '\''@'\'''", "a b"),
        ("echo 'db:5432:*:me:@' >.pgpass", "s3cret"),
        ("curl -s -u me:@ -H 'Authorization: Bearer @' -d '{\"password\": \"@\"}'", "s3cret"),
        ("`CREATE ROLE r PASSWORD '@...`: ERROR: role \"r\" exists", "s3c"),
        ("LINE 1: ...SWORD '@' x;", "s3cret"),
        ("LINE 1: ...@' x;", "cret"),
    ] {
        let public = text.replace('@', MASK);
        assert_eq!(without_secrets(&text.replace('@', secret)), public);
        assert_eq!(without_secrets(&public), public);
    }
    for text in [
        "SET password_encryption = 'md5'; ALTER ROLE r PASSWORD NULL",
        "ALTER ROLE r PASSWORD ''; SELECT 'wrong password' AS a, 'x'",
        "FATAL: password authentication failed for user \"me\"",
        "ALTER ROLE r PASSWORD '${pw}'; SELECT FROM t WHERE password = $1",
    ] {
        assert_eq!(without_secrets(text), text);
    }
}

#[test]
fn known_secret_is_hidden_alone_and_in_part_but_not_within_a_word() {
    let mut secrets = Secrets::default();
    secrets.add("hunter22");
    assert_eq!(
        secrets.hide("near \"'hunter22'\", hunter..., ...ter22, hunter222, /hunter22/bin"),
        "near \"'***'\", ***..., ...***, hunter222, /hunter22/bin"
    );
}

#[test]
fn spec_without_secrets_is_still_a_spec() {
    let spec = "params.db_password = 's3cret' # or PGPASSWORD=s3cret\nsettings.work_mem = 1024\n\
                [[setup]]\nshell = \"PGPASSWORD=\\\"a s3cret\\\" psql\"\n[[step]]\nshell = 'PGPASSWORD=s3cret'";
    let public = Secrets::default().hide_in_spec(spec);
    let expected = spec.replace("a s3cret", MASK).replace("s3cret", MASK);
    assert_eq!(public.parse::<toml::Table>(), expected.parse());
    assert!(public.contains("# or PGPASSWORD=***\n"), "{public}");
}
