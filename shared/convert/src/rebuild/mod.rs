//! Makes a table anew in another folder, under new settings, and then gives that its name.
mod carried;
mod switch;

use std::slice::from_ref;
use std::sync::Arc;

pub use carried::Carried;
use futures::{StreamExt, TryStreamExt, stream};
use lakereflex_core::catalog::{EmbeddedCatalog, TableName};
use lakereflex_core::config::{Compression, Config, ConvertJob, TableFormat, Target, Written};
use lakereflex_core::state::{self, STATE_FOLDER};
use lakereflex_core::store::Entry;
use lakereflex_core::{Error, Location, Result, Services};
use lakereflex_schema::Path;
use lakereflex_shred::Shape;
use serde::{Deserialize, Serialize};

use crate::converter::Task;
use crate::existing::{Existing, no_table};
use crate::job::Job;
use crate::ledger::Moved;
use crate::receipt::Receipt;
use crate::roster::Roster;
use crate::sources::SOURCES_AT_ONCE;
use crate::{Converter, Ledger, Options, Report};

/// What the command line sets, over the config's target or the old table's settings.
#[derive(Default)]
pub struct Overrides {
    pub to: Option<Location>,
    pub partition_by: Option<Vec<String>>,
    pub format: Option<TableFormat>,
    pub compression: Option<Compression>,
}

#[derive(Debug, Default, Serialize)]
pub struct Rebuilt {
    pub table: String,
    pub from: String,
    pub location: String,
    /// Sources whose records came from the old table.
    pub carried: u64,
    /// Whether the catalog now shows the new table.
    pub is_switched: bool,
    #[serde(flatten)]
    pub report: Report,
}

/// The old table, and the jobs that fill the new one. Each job has only the `target`.
struct Rebuild<'a> {
    old: Existing<'a>,
    target: Target,
    jobs: Vec<ConvertJob>,
}

/// Says in the new table's folder which table it is made from.
#[derive(PartialEq, Serialize, Deserialize)]
struct Origin {
    from: String,
}

impl Rebuild<'_> {
    /// It keeps the old table's retypes, unless its own `resolve` names their fields.
    fn job<'c>(&self, config: &'c ConvertJob) -> Result<Job<'c>> {
        let (mut job, old, shape) = (Job::new(config)?, &self.old.ledger, Shape::new(&self.target.shape)?);
        let is_changed = |(path, action): &&(Written, Written)| {
            old.shape.iter().all(|own| own.of("resolve") != Some((&path.text, &action.text)))
        };
        let given: Vec<_> =
            shape.settings.resolve.iter().filter(is_changed).filter_map(|(path, _)| Path::parse(&path.text)).collect();
        let is_kept = |(path, _): &&(Path, _)| {
            old.retyped.contains(path) && !given.iter().any(|field| shape.is_among(field, from_ref(path)))
        };
        job.retypes = old.choices.iter().filter(is_kept).cloned().collect();
        Ok(job)
    }

    /// Refuses a folder that has some other table.
    async fn claim_folder(&self, dry_run: bool) -> Result<()> {
        let (store, to) = (&*self.old.services.store, &self.target.root);
        let (at, own) = (to.join(&format!("{STATE_FOLDER}rebuilt.json")), Origin { from: self.old.ledger.id.clone() });
        match (state::read::<Origin>(store, &at).await?, Ledger::read(store, to).await?) {
            (Some(origin), _) if origin.value == own => Ok(()),
            (_, Some(_)) => {
                Err(Error::config(format!("{to} holds another table")).with_hint("rebuild into an empty folder"))
            }
            _ if dry_run => Ok(()),
            (earlier, None) => {
                state::write(store, &at, &own, earlier.as_ref().map(|earlier| &earlier.version)).await.map(drop)
            }
        }
    }
}

impl Converter {
    /// `text` is the table's name in the catalog, or its old location.
    pub async fn rebuild(&self, config: &Config, text: &str, overrides: Overrides) -> Result<Rebuilt> {
        let (store, by_name) = (&*self.services.store, (!text.contains('/')).then(|| self.table_name(text)));
        let in_catalog = match &by_name {
            Some(name) => self.folder_in_catalog(name).await?,
            None => None,
        };
        let from = in_catalog.clone().map_or_else(|| Location::parse(text), Ok)?.as_folder();
        let format = Ledger::read(store, &from).await?.ok_or_else(|| no_table(&from))?.value.format();
        let plain = Target::at(&from, format)?;
        let old = Existing::read(&self.services, &plain, from.clone()).await?.ok_or_else(|| no_table(&from))?;
        if old.ledger.parent.is_some() || old.ledger.is_foreign() {
            return Err(Error::config(format!(
                "{from} is a child table, or one that match_catalog made, and cannot be rebuilt"
            )));
        }
        let stored = old.ledger.moved_to.as_ref().map(|moved| moved.name.clone()).or(old.ledger.published_as.clone());
        let name = match in_catalog.and(by_name).or(stored) {
            Some(name) => name,
            None => old.names(&self.options.database).await?.pop().unwrap_or_else(|| self.plain_name(from.name())),
        };
        let rebuild = self.plan_rebuild(config, old, &name, overrides).await?;
        let (old, to) = (&rebuild.old, &rebuild.target.root);
        let mut rebuilt =
            Rebuilt { table: name.to_string(), from: from.to_string(), location: to.to_string(), ..Rebuilt::default() };
        if *to == from && !self.options.dry_run && switch::is_unfinished(old, &name).await? {
            return switch::to(old, None, &name).await.map(|()| Rebuilt { is_switched: true, ..rebuilt });
        }
        if to.relative_to(&from).is_some() || from.relative_to(to).is_some() {
            return Err(Error::config(format!("the new table needs another folder than {from}")).with_hint(format!(
                "give the config's target a new location and table = \"{}\", or pass --to",
                name.table
            )));
        }
        if old.ledger.moved_to.as_ref().is_some_and(|moved| moved.location != rebuilt.location) {
            old.ledger.check_not_moved().map_err(|error| error.context(&from))?;
        }

        rebuild.claim_folder(self.options.dry_run).await?;
        // The new table may have moved on since, and must not be filled again.
        if old.ledger.moved_to.is_some()
            && switch::has_begun(&self.services, &name, to).await?
            && let Some(new) = Existing::read(&self.services, &rebuild.target, to.clone()).await?
        {
            if !self.options.dry_run {
                switch::to(&new, Some(old), &name).await?;
            }
            return Ok(Rebuilt { is_switched: true, ..rebuilt });
        }

        // Until the switch, the new table is registered only in memory.
        let catalog = Arc::new(EmbeddedCatalog::in_memory());
        let services = Services { glue: catalog.clone(), embedded: catalog, ..self.services.clone() };
        let mut builder = Self::new(services, Options { database: name.database.clone(), ..self.options.clone() });
        builder.progress = self.progress.clone();
        builder.fill(&rebuild, &mut rebuilt).await?;
        if self.options.dry_run || !rebuilt.report.failures.is_empty() {
            return Ok(rebuilt);
        }
        let new = Existing::read(&self.services, &rebuild.target, to.clone()).await?;
        let new = new.ok_or_else(|| Error::config(format!("the new settings leave no records of {from}")))?;
        let moved_to = Some(Moved { location: to.to_string(), name: name.clone() });
        for table in old.again().await?.children().await?.iter().chain([old]) {
            table
                .change_ledger(|ledger| {
                    Ok((ledger.moved_to != moved_to).then(|| Ledger { moved_to: moved_to.clone(), ..ledger.clone() }))
                })
                .await?;
        }
        // The old table takes no more records, so this is all that came meanwhile.
        let mut rest = Rebuilt::default();
        builder.fill(&rebuild, &mut rest).await?;
        rebuilt.report.failures = rest.report.failures;
        if rebuilt.report.failures.is_empty() {
            for target in config.targets().filter(|target| target.has_captures() && target.is_table(to)) {
                Roster::read(store, target).await?.admit(store, to, 0).await?;
            }
            switch::to(&new.again().await?, Some(&old.again().await?), &name).await?;
            rebuilt.is_switched = true;
        }
        Ok(rebuilt)
    }

    async fn plan_rebuild<'a>(
        &self,
        config: &Config,
        old: Existing<'a>,
        name: &TableName,
        overrides: Overrides,
    ) -> Result<Rebuild<'a>> {
        // Only a target with captures needs the sources to tell which table it fills.
        let has_captures = config.targets().any(Target::has_captures);
        let receipts = if has_captures { old.receipts().all().await? } else { Vec::new() };
        let sources =
            receipts.iter().map(|receipt| Location::parse(&receipt.value.source)).collect::<Result<Vec<_>>>()?;
        let mut found = Vec::new();
        for job in &config.convert {
            let captures =
                || sources.iter().filter_map(|object| job.sources.iter().find_map(|source| source.matches(object)));
            let is_it =
                |(root, own): &(Location, String)| *root == old.root || self.plain_name(own).table == name.table;
            let table_of = |target: &Target| match target.has_captures() {
                true => captures().map(|captures| target.table_for(&captures)).find(is_it),
                false => Some(target.table_for(&Default::default())).filter(is_it),
            };
            found.extend(
                job.targets
                    .iter()
                    .find_map(|target| Some((job.clone(), target.only_for(&table_of(target)?.0, &name.table)))),
            );
        }
        let is_configured = !found.is_empty();
        if let Some(to) =
            overrides.to.as_ref().filter(|to| !is_configured && config.targets().any(|target| target.is_table(to)))
        {
            return Err(Error::config(format!("the config's target at {to} has another name than {name}"))
                .with_hint(format!("give it table = \"{}\"", name.table)));
        }
        if !is_configured && !old.ledger.shape.is_empty() {
            return Err(Error::config(format!("a config shaped {name}, and this one has no target for it"))
                .with_hint(format!("pass --config, and give its target table = \"{}\"", name.table)));
        }
        // With no sources, every record comes from the table's own rows. So it stays as the unknown settings left it.
        if !is_configured {
            let mut target = old.target.only_for(&old.root, &name.table);
            (target.partition_by, target.sync) = (old.ledger.partition_by.clone(), config.sync.clone().into());
            found.push((ConvertJob::default(), target));
        }
        let with_overrides = |(job, mut target): (ConvertJob, Target)| {
            target.root = overrides.to.clone().unwrap_or(target.root);
            target.partition_by = overrides.partition_by.clone().or(target.partition_by);
            target.format = overrides.format.unwrap_or(target.format);
            target.compression = overrides.compression.unwrap_or(target.compression);
            ConvertJob { targets: vec![target], ..job }
        };
        let jobs: Vec<_> = found.into_iter().map(with_overrides).collect();
        Ok(Rebuild { old, target: jobs[0].targets[0].clone(), jobs })
    }

    /// Brings the new table up to all that the old one has had.
    async fn fill(&self, rebuild: &Rebuild<'_>, rebuilt: &mut Rebuilt) -> Result<()> {
        let (old, store) = (&rebuild.old, &*self.services.store);
        let jobs = rebuild.jobs.iter().map(|config| rebuild.job(config)).collect::<Result<Vec<_>>>()?;
        let look = async |receipt: Receipt| {
            let source = Location::parse(&receipt.source)?;
            Ok::<_, Error>((store.head(&source).await?, source, receipt))
        };
        let receipts = stream::iter(old.receipts().all().await?).map(|receipt| look(receipt.value));
        let receipts: Vec<_> = receipts.buffer_unordered(SOURCES_AT_ONCE).try_collect().await?;
        let (mut tasks, mut gone) = (Vec::new(), Vec::new());
        for (object, source, receipt) in receipts {
            let output = &receipt.output;
            let taker = jobs.iter().find_map(|job| Some((job, job.captures(&source)?)));
            let is_readable =
                |object: &Entry| !(object.is_archived || output.is_pinned && object.version == output.source_version);
            match object.filter(is_readable).zip(taker) {
                Some((object, (job, captures))) => tasks.extend(job.targets().map(|(target, shape)| Task {
                    job,
                    target,
                    shape,
                    captures: captures.clone(),
                    object: source.clone(),
                    size: object.size,
                    listed_version: Some(object.version.clone()),
                })),
                None => gone.push((source, receipt)),
            }
        }
        // Refused before any work is done.
        let own_rows = carried::shape_for(rebuild, &gone)?;
        self.perform(tasks, false, &mut rebuilt.report).await;
        rebuilt.carried = gone.len() as u64;
        self.carry(rebuild, own_rows, gone, &mut rebuilt.report).await
    }
}
