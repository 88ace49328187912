//! Changes to `principals.toml` that keep its comments, and never leave it unloadable.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use quittance_formats::Tenant;
use quittance_runtime::{
    access::{Principal, Principals, PrincipalsFile},
    files,
};
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table};

const ARRAY: &str = "principal";

pub struct Editor {
    path: PathBuf,
    document: DocumentMut,
    principals: Vec<Principal>,
    _lock: File,
}

impl Editor {
    pub fn open(path: PathBuf) -> anyhow::Result<Self> {
        ensure_exists(&path)?;
        let _lock = files::lock_beside(&path)?;
        let text = files::read_text(&path)?;
        let PrincipalsFile { principals } = files::parse_toml(&path, &text)?;
        Ok(Self { document: text.parse()?, path, principals, _lock })
    }

    /// The places of the principals called `name`, in `tenant` if one is given.
    fn places(&self, name: &str, tenant: Option<&Tenant>) -> Vec<usize> {
        let is_it = |it: &Principal| it.name == name && (tenant.is_none() || it.tenant.as_ref() == tenant);
        (0..self.principals.len()).filter(|place| is_it(&self.principals[*place])).collect()
    }

    pub fn find(&self, name: &str, tenant: Option<&Tenant>) -> anyhow::Result<(usize, Principal)> {
        let places = self.places(name, tenant);
        ensure!(places.len() < 2, "several principals are called `{name}`; --tenant says which");
        let place = places.first().with_context(|| {
            format!(
                "{} has no principal `{name}`; `quittance principal list` shows them",
                self.path.display()
            )
        })?;
        Ok((*place, self.principals[*place].clone()))
    }

    /// The tenant of all the principals, if they share one.
    pub fn sole_tenant(&self) -> Option<Tenant> {
        let mut tenants = self.principals.iter().filter_map(|principal| principal.tenant.as_ref());
        tenants.next().filter(|first| tenants.all(|other| other == *first)).cloned()
    }

    pub fn add(mut self, principal: &Principal) -> anyhow::Result<()> {
        let name = &principal.name;
        ensure!(
            self.places(name, principal.tenant.as_ref()).is_empty(),
            "there is already a principal `{name}`; `quittance principal rotate` gives it a new token"
        );
        let mut table = table_of(principal)?;
        table.decor_mut().set_prefix("\n");
        table.set_position(None);
        self.tables()?.push(table);
        self.save()
    }

    pub fn remove(mut self, place: usize) -> anyhow::Result<()> {
        self.tables()?.remove(place);
        self.save()
    }

    pub fn set_credentials(mut self, place: usize, principal: &Principal) -> anyhow::Result<()> {
        let changed = table_of(principal)?;
        let table = self.tables()?.get_mut(place).context("the principal has gone")?;
        for (key, value) in
            changed.iter().filter(|(key, _)| matches!(*key, "token_sha256" | "certificate_names"))
        {
            table[key] = value.clone();
        }
        self.save()
    }

    fn tables(&mut self) -> anyhow::Result<&mut ArrayOfTables> {
        let item = self.document.entry(ARRAY).or_insert(Item::ArrayOfTables(ArrayOfTables::new()));
        item.as_array_of_tables_mut().context("write each principal as a [[principal]] table")
    }

    fn save(self) -> anyhow::Result<()> {
        let text = self.document.to_string();
        Principals::try_from(files::parse_toml::<PrincipalsFile>(&self.path, &text)?)?;
        files::write_private(&self.path, &text)
    }
}

pub fn read(path: &Path) -> anyhow::Result<Vec<Principal>> {
    ensure_exists(path)?;
    Ok(files::read_toml::<PrincipalsFile>(path)?.principals)
}

fn ensure_exists(path: &Path) -> anyhow::Result<()> {
    ensure!(path.exists(), "there is no {}; check --data, or run `quittance init`", path.display());
    Ok(())
}

fn table_of(principal: &Principal) -> anyhow::Result<Table> {
    Ok(toml::to_string(principal)?.parse::<DocumentMut>()?.into_table())
}
