//! What must hold after every request: published columns stay as they are, no query would be misread, no manifest goes
//! back in time, and nothing of other people's is written.
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;
use std::sync::Mutex;
use std::time::Duration;

use futures::{FutureExt, TryStreamExt};
use lakereflex_core::catalog::{Catalog, Column, Storage, Table, TableName};
use lakereflex_core::store::Store;
use lakereflex_core::{Location, Result};
use serde_json::Value;

use crate::files::{self, File};
use crate::network::{Cloud, LONGEST_STALL, Touch};
use crate::script::{Script, Story, table_root};

pub type Verdict<T = ()> = Result<T, String>;

#[macro_export]
macro_rules! ensure {
    ($holds:expr, $($message:tt)*) => {
        if !$holds {
            return Err(format!($($message)*));
        }
    };
}

/// The in-memory store and catalog answer at once.
pub fn at_once<T>(request: impl Future<Output = Result<T>>) -> T {
    request.now_or_never().unwrap().unwrap()
}

/// The live files of a Delta table, by their partition's value. With no partition keys, that is empty.
type Listing = BTreeMap<String, BTreeSet<String>>;

/// A table and its partitions by their values, or itself if it has no partition keys.
struct Entry {
    table: Table,
    parts: BTreeMap<String, Storage>,
}

pub struct Watch {
    cloud: Cloud,
    story: Story,
    /// The longest from a writer's look at the ledger to its file's landing.
    upload_time: Duration,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    entries: BTreeMap<String, Rc<Entry>>,
    files: HashMap<String, Option<Rc<File>>>,
    others_objects: HashSet<Location>,
    /// Of each Delta table, by its folder's name.
    histories: HashMap<String, Vec<Listing>>,
    /// The oldest version that each table's partition can still be showing.
    reached: HashMap<(String, String), usize>,
    /// When the ledger was first seen to be marked for a fold.
    folded_at: Option<Duration>,
    /// What was noted outside a request, and is wrong.
    fault: Option<String>,
}

/// The one change of type that is not of new data: the sweep folds `n bigint` and `n_double` into `n double`.
fn is_fold(path: &str) -> bool {
    path.split('_').next() == Some("n") && path != "n_string"
}

/// The Delta table that a table of manifests shows.
fn published_from(name: &str) -> Option<&str> {
    name.strip_suffix("_athena").or(name.strip_suffix("_spectrum"))
}

impl Watch {
    pub fn new(cloud: &Cloud, script: &Script) -> Self {
        let upload_time =
            Duration::from_mins(1) + if script.weather.stalled > 0.0 { LONGEST_STALL } else { Duration::ZERO };
        Self { cloud: cloud.clone(), story: script.story, upload_time, seen: Mutex::default() }
    }

    pub fn note_others(&self, at: &Location) {
        self.seen.lock().unwrap().others_objects.insert(at.clone());
        self.note(&Touch::Object(at.clone()));
    }

    pub fn note(&self, touch: &Touch) {
        let fault = self.look(touch).err();
        let mut seen = self.seen.lock().unwrap();
        seen.fault = seen.fault.take().or(fault);
    }

    pub fn after_request(&self, touch: &Touch) -> Verdict {
        if let Touch::Object(at) = touch {
            let is_others = self.seen.lock().unwrap().others_objects.contains(at);
            ensure!(!is_others && at.bucket() != Some("raw"), "{at} is not ours to change");
        }
        self.look(touch)
    }

    fn look(&self, touch: &Touch) -> Verdict {
        self.seen.lock().unwrap().fault.take().map_or(Ok(()), Err)?;
        match touch {
            Touch::Entry(name) => self.read_entry(name)?,
            Touch::Object(at) if at.key().contains("_delta_log/") => {
                self.read_commits(at.key().split('/').next().unwrap())?
            }
            Touch::Object(at) if at.name() == "schema.json" => self.read_ledger(at),
            Touch::Object(at) if at.key().ends_with(".json") && !at.key().contains("/spectrum/") => return Ok(()),
            Touch::Object(_) => {}
        }
        // A crawled table's files are there before its columns.
        let names = self.names().into_iter().filter(|_| self.story != Story::Crawled);
        names.map(|name| self.query(&name, false)).try_for_each(|rows| rows.map(drop))
    }

    /// Of the tables that engines read by their partitions.
    pub fn names(&self) -> Vec<String> {
        let seen = self.seen.lock().unwrap();
        let listed = seen.entries.iter().filter(|(_, entry)| !entry.table.parameters.contains_key("table_type"));
        listed.map(|(name, _)| name.clone()).collect()
    }

    fn read_entry(&self, name: &TableName) -> Verdict {
        let catalog = &self.cloud.catalog;
        let table = at_once(catalog.table(name)).ok_or(format!("{name} is gone"))?.value;
        let values: Vec<_> = at_once(catalog.all_partitions(name)).into_iter().map(|own| own.values).collect();
        let partitions =
            at_once(catalog.partitions(name, &values)).into_iter().map(|own| (own.values.concat(), own.storage));
        let whole = table.partition_keys.is_empty().then(|| (String::new(), table.storage.clone()));
        let entry = Rc::new(Entry { parts: partitions.chain(whole).collect(), table });
        let Some(before) = self.seen.lock().unwrap().entries.insert(name.table.clone(), entry.clone()) else {
            return Ok(());
        };
        self.check_only_grew(&before.table.storage.columns, &entry.table.storage.columns)
    }

    fn read_ledger(&self, at: &Location) {
        let store = &self.cloud.store;
        let has_epoch = serde_json::from_slice::<Value>(&at_once(store.get(at)).unwrap().0).unwrap()["epoch"] != 0;
        let folded_at = &mut self.seen.lock().unwrap().folded_at;
        *folded_at = folded_at.or(at_once(store.head(at)).map(|ledger| ledger.modified).filter(|_| has_epoch));
    }

    fn has_folded(&self) -> bool {
        self.seen.lock().unwrap().folded_at.is_some()
    }

    /// Whether it may have been on its way when a fold began. It then has the old types, until it is deleted again.
    fn has_raced_fold(&self, url: &str) -> bool {
        let landed = at_once(self.cloud.store.head(&Location::parse(url).unwrap())).unwrap().modified;
        self.seen.lock().unwrap().folded_at.is_some_and(|began| (began..began + self.upload_time).contains(&landed))
    }

    fn check_only_grew(&self, before: &[Column], now: &[Column]) -> Verdict {
        let has_folded = self.has_folded();
        let [before, now] = [before, now].map(|columns| {
            let kept = columns.iter().filter(|column| !(has_folded && is_fold(&column.name)));
            kept.map(|column| files::leaves(std::slice::from_ref(column))).collect::<Vec<_>>()
        });
        let has_grown = before.len() <= now.len() && before.iter().zip(&now).all(|(old, new)| new.starts_with(old));
        ensure!(has_grown, "the columns {before:?} became {now:?}");
        Ok(())
    }

    fn file(&self, at: &Location) -> Verdict<Option<Rc<File>>> {
        let (body, version) = at_once(self.cloud.store.get(at)).ok_or(format!("{at} is listed, and missing"))?;
        Ok(self.seen.lock().unwrap().files.entry(version.0).or_insert_with(|| files::read(body).map(Rc::new)).clone())
    }

    /// Each version of our own table must have one whole version of a source, or none.
    fn read_commits(&self, table: &str) -> Verdict {
        let root = table_root().with_key(format!("{table}/"));
        loop {
            let history = self.seen.lock().unwrap().histories.get(table).cloned().unwrap_or_default();
            let (version, mut live) = (history.len(), history.last().cloned().unwrap_or_default());
            let at = root.join(&format!("_delta_log/{version:020}.json"));
            let Some((body, _)) = at_once(self.cloud.store.get(&at)) else { return Ok(()) };
            for action in serde_json::Deserializer::from_slice(&body).into_iter::<Value>().map(Result::unwrap) {
                let url = |kind: &str| Some(root.join(action[kind]["path"].as_str()?).to_string());
                let partition = action["add"]["partitionValues"]["p"].as_str().unwrap_or_default();
                live.values_mut().for_each(|files| files.retain(|file| Some(file) != url("remove").as_ref()));
                live.entry(partition.to_owned()).or_default().extend(url("add"));
            }
            let mut by_source = BTreeMap::<_, Vec<_>>::new();
            for url in live.values().flatten() {
                for id in &self.file(&Location::parse(url).unwrap())?.ok_or("a commit lists no Parquet")?.ids {
                    by_source.entry(id.split('/').next().unwrap().to_owned()).or_default().push(id.clone());
                }
            }
            for ids in by_source.values_mut() {
                ids.sort();
                let [source, of_source, _, count] = ids[0].split('/').collect::<Vec<_>>()[..] else {
                    panic!("{ids:?}")
                };
                let whole =
                    (0..count.parse().unwrap()).map(|number: u8| format!("{source}/{of_source}/{number}/{count}"));
                ensure!(whole.eq(ids.iter().cloned()), "version {version} has the rows {ids:?}");
            }
            self.seen.lock().unwrap().histories.entry(table.to_owned()).or_default().push(live);
        }
    }

    /// What a partition's folder holds, or its manifest lists.
    fn files_of(&self, name: &str, storage: &Storage) -> Verdict<BTreeSet<String>> {
        let (store, at) = (&self.cloud.store, Location::parse(&storage.location).unwrap());
        if published_from(name).is_none() {
            let listed: Vec<_> = at_once(store.list(&at).try_collect());
            let visible = listed.iter().filter(|file| !file.location.relative_to(&at).unwrap().starts_with('_'));
            return Ok(visible.map(|file| file.location.to_string()).collect());
        }
        let at = if at.is_folder() { at.join("manifest") } else { at };
        let (body, _) = at_once(store.get(&at)).ok_or(format!("{name} points at {at}, which is missing"))?;
        let texts = str::from_utf8(&body).unwrap().split(['"', '\n']);
        Ok(texts.filter(|text| text.starts_with("s3://")).map(str::to_owned).collect())
    }

    fn check_not_back_in_time(&self, name: &str, entry: &Entry, shown: &Listing) -> Verdict {
        let Seen { histories, reached, .. } = &mut *self.seen.lock().unwrap();
        let Some(history) = published_from(name).map(|table| &histories[table]) else { return Ok(()) };
        let stamped = entry.table.parameters.get("lakereflex.sync.version").map(|version| version.parse().unwrap());
        for partition in history.iter().flat_map(BTreeMap::keys).collect::<BTreeSet<_>>() {
            let files_in = |listing: &Listing| listing.get(partition).cloned().unwrap_or_default();
            // Until its first version is published, a partition may not be there yet.
            if stamped.is_some() || shown.contains_key(partition) {
                let (least, files) =
                    (reached.entry((name.to_owned(), partition.clone())).or_default(), files_in(shown));
                let version =
                    (stamped.unwrap_or(0).max(*least)..history.len()).find(|at| files_in(&history[*at]) == files);
                *least =
                    version.ok_or(format!("{name} shows {files:?} after version {least}, and {stamped:?} in all"))?;
            }
        }
        Ok(())
    }

    /// The ids of a table's rows, or `None` if the query fails in one of the ways that a rewrite is allowed to cause.
    /// With `is_settled`, the table must also have a column for all that its files hold.
    pub fn query(&self, name: &str, is_settled: bool) -> Verdict<Option<Vec<String>>> {
        let entry = self.seen.lock().unwrap().entries[name].clone();
        let in_table = BTreeMap::from_iter(files::leaves(&entry.table.storage.columns));
        let (mut ids, mut shown, mut fails) = (Vec::new(), Listing::new(), false);
        for (partition, storage) in &entry.parts {
            let (urls, in_partition) =
                (self.files_of(name, storage)?, BTreeMap::from_iter(files::leaves(&storage.columns)));
            let read = urls.iter().map(|url| self.file(&Location::parse(url).unwrap())).collect::<Verdict<Vec<_>>>()?;
            let is_being_rewritten = read.iter().any(Option::is_none);
            fails |= is_being_rewritten;
            for (url, file) in urls.iter().zip(read).filter(|_| !is_being_rewritten) {
                let file = file.unwrap();
                for (path, kind) in &file.leaves {
                    let needless = file.empty.contains(path).then_some(kind);
                    let listed = [in_table.get(path).or(needless), in_partition.get(path).or(needless)];
                    let is_switching = is_fold(path)
                        && self.has_folded()
                        && (published_from(name).is_some() || self.has_raced_fold(url));
                    fails |= is_switching && listed[0].is_some_and(|own| own != kind);
                    let is_unlisted = listed[0].is_none() && published_from(name).is_some();
                    let is_excused = !is_settled && (is_switching || is_unlisted);
                    ensure!(
                        is_excused || listed == [Some(kind); 2],
                        "{name} has {listed:?} for `{path} {kind}` of {url}"
                    );
                }
                ids.extend(file.ids.iter().cloned());
            }
            shown.insert(partition.clone(), urls);
        }
        self.check_not_back_in_time(name, &entry, &shown)?;
        ids.sort();
        Ok((!fails).then_some(ids))
    }

    /// Of the catalog's table, with their files.
    pub fn partitions(&self, name: &str) -> Verdict<Vec<BTreeSet<String>>> {
        let entry = self.seen.lock().unwrap().entries[name].clone();
        entry.parts.values().map(|storage| self.files_of(name, storage)).collect()
    }
}
