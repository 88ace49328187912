//! A principals file with a mistake is refused, with the place and without the secrets.

use quittance_runtime::{
    access::{Principals, PrincipalsFile},
    files::Reloading,
};

fn refusal(text: &str) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    format!("{:#}", Reloading::<Principals>::open::<PrincipalsFile>(file.path().into()).err().unwrap())
}

fn principal(tenant: &str, roles: &str, hash: &str) -> String {
    format!("[[principal]]\nname = \"shop\"\n{tenant}\nroles = [{roles}]\ntoken_sha256 = [\"{hash}\"]\n")
}

#[test]
fn each_mistake_is_named() {
    let (tenant, hash) = ("tenant = \"a\"", &"0".repeat(64));
    let cases = [
        (principal("", "'backend'", hash), "needs a `tenant`"),
        (principal(tenant, "'admission'", hash), "no other role and no tenant"),
        (principal("", "'admission', 'backend'", hash), "no other role and no tenant"),
        (principal(tenant, "'backend'", hash).repeat(2), "listed twice"),
        (principal(tenant, "'backend'", hash).replace("shop", " "), "empty `name`"),
        (principal(tenant, "'root'", hash), "line 4"),
        (principal("tennant = \"a\"", "'backend'", hash), "tennant"),
    ];
    for (text, cause) in cases {
        assert!(refusal(&text).contains(cause), "{}", refusal(&text));
    }
}

#[test]
fn a_token_pasted_in_place_of_its_hash_is_not_echoed() {
    let message = refusal(&principal("tenant = \"a\"", "'backend'", "qt_the-secret"));
    assert!(message.contains("line 5") && !message.contains("the-secret"), "{message}");
}
