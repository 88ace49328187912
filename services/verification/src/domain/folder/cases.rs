//! The conformance cases under `cases/STAGE/RESULT/NAME/`.

use std::collections::BTreeMap;

use super::Folder;
use crate::domain::contract::{Method, Stage, Terms};
use crate::domain::problem::{Case, Edition};
use crate::domain::{Outcome, text};

impl Folder<'_> {
    /// The cases of each stage, each laid over the files that the stage sees.
    pub(super) fn cases(
        &self,
        terms: &Terms,
        edition: &Edition,
    ) -> Result<BTreeMap<usize, Vec<Case>>, String> {
        let mut cases = BTreeMap::<usize, Vec<Case>>::new();
        for (path, blob) in &self.listing {
            let Some(rest) = path.strip_prefix("cases/") else { continue };
            let [key, expected, name, file] = rest.splitn(4, '/').collect::<Vec<_>>()[..] else {
                return Err(format!("{path} is not inside a case, cases/STAGE/RESULT/NAME/"));
            };
            let is_named =
                |stage: &Stage| stage.key.as_str() == key && matches!(stage.method, Method::Sandbox(_));
            let stage = terms
                .stages
                .iter()
                .position(is_named)
                .ok_or_else(|| format!("{path}: no sandbox stage is named `{key}`"))?;
            let expected = expected.parse().ok().filter(|outcome| *outcome != Outcome::Error);
            let expected = expected
                .ok_or_else(|| format!("{path}: a case is `verified`, `refuted` or `inconclusive`"))?;

            let cases = cases.entry(stage).or_default();
            let is_this = |case: &mut Case| case.expected == expected && case.name == name;
            let mut case = cases.pop_if(is_this).unwrap_or_else(|| {
                let input = edition.files_for(stage).map(|(path, blob)| (path.clone(), *blob)).collect();
                Case { name: name.into(), expected, score: None, input }
            });
            let is_input = match file.split_once('/') {
                Some(("submission", role)) => terms.requirements.role(role).is_some(),
                Some(("protected", _)) => edition.protects(stage),
                Some((directory, _)) => directory == "public",
                None => file == "summary.md" && terms.requirements.summary,
            };
            if file == "score" {
                let score = text(self.file(path)?)
                    .and_then(|text| text.trim().parse().ok())
                    .filter(|score: &f64| score.is_finite());
                case.score = Some(score.ok_or_else(|| format!("{path} must hold one number, such as 0.75"))?);
            } else {
                require!(is_input, "{path}: stage `{key}` would never find {file} under /input");
                case.input.insert(file.into(), *blob);
            }
            cases.push(case);
        }
        Ok(cases)
    }
}
