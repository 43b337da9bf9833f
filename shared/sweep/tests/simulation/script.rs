//! What happens in one run: the config, the objects that others write, and the events and sweeps that come of them.
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use fastrand::Rng;
use lakereflex_core::{Location, Notice};
use parquet::arrow::ArrowWriter;
use serde_json::{Value, json};

use crate::network::Weather;

/// How the table `lake.t` at `s3://lake/t/` comes about.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Story {
    ToParquet,
    ToDelta,
    OthersDelta,
    Crawled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Function {
    Convert,
    Manifests,
    Classify,
    Partitions,
    Sweep,
}

pub enum Step {
    Put(Location, Vec<u8>),
    Delete(Location),
    /// Deletes a source, if its newest version has been converted by then.
    Expire(Location),
    Invoke(Function, Vec<Notice>),
    /// Someone gives each table a comment and a parameter.
    Annotate,
}

#[derive(Clone, Default)]
pub struct Content {
    pub records: Vec<Value>,
    pub broken: Vec<String>,
}

pub struct Script {
    pub story: Story,
    pub config: String,
    /// Whether each record has one row in the child table `t_l`, with the same id.
    pub has_child: bool,
    pub weather: Weather,
    /// The share of processes that die.
    pub crashes: f32,
    pub steps: Vec<(Duration, Step)>,
    /// Of each object that stays, or whose rows do.
    pub newest: BTreeMap<Location, Content>,
    /// All of them, also those that are dropped.
    pub events: Vec<(Function, Notice)>,
    /// About the time between steps, from racing to far apart.
    pub pace: Duration,
    pub rng: Rng,
}

pub fn table_root() -> Location {
    Location::s3("lake", "t/")
}

impl Script {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let story = match rng.u8(..20) {
            0..10 => Story::ToParquet,
            10..14 => Story::ToDelta,
            14..17 => Story::OthersDelta,
            _ => Story::Crawled,
        };
        let mut share = |most: f32| if rng.bool() { most * rng.f32() } else { 0.0 };
        let weather = Weather {
            throttled: share(0.03),
            lost_replies: share(0.03),
            repeated: share(0.1),
            slow: share(0.15),
            stalled: share(0.02),
        };
        let (crashes, pace) = (share(0.8), Duration::from_millis(rng.choice([30, 300, 5_000, 600_000]).unwrap()));
        let (config, has_child, steps, newest, events) = Default::default();
        let mut script = Self { story, config, has_child, weather, crashes, steps, newest, events, pace, rng };
        match story {
            Story::ToParquet | Story::ToDelta => script.conversions(),
            Story::OthersDelta => script.commits(),
            Story::Crawled => script.landings(),
        }
        for _ in 0..script.rng.u8(..4) {
            script.sometime(Step::Invoke(Function::Sweep, Vec::new()));
        }
        script.sometime(Step::Annotate);
        script.steps.sort_by_key(|(time, _)| *time);
        script
    }

    fn gap(&mut self, paces: u32) -> Duration {
        Duration::from_millis(self.rng.u64(1..=self.pace.as_millis() as u64 * u64::from(paces)))
    }

    fn sometime(&mut self, step: Step) {
        let time = self.gap(8);
        self.steps.push((time, step));
    }

    /// Never, once or several times, soon or late, and perhaps in one batch with an earlier event.
    fn announce(&mut self, time: Duration, function: Function, notice: Notice) {
        for _ in 0..self.rng.choice([0, 1, 1, 1, 2, 3]).unwrap() {
            let delay = if self.rng.u8(..3) == 0 { self.gap(4) } else { Duration::from_millis(self.rng.u64(1..100)) };
            let earlier = self.rng.choice(&self.events).filter(|(own, _)| *own == function && self.rng.u8(..4) == 0);
            let batch = earlier.map(|(_, earlier)| earlier.clone()).into_iter().chain([notice.clone()]).collect();
            self.steps.push((time + delay, Step::Invoke(function, batch)));
        }
        self.events.push((function, notice));
    }

    fn create(&mut self, time: Duration, function: Function, at: &Location, body: String) {
        let notice = Notice { size: body.len() as u64, ..Notice::created(at.clone()) };
        self.steps.push((time, Step::Put(at.clone(), body.into())));
        self.announce(time, function, notice);
    }

    fn delete(&mut self, time: Duration, function: Function, at: Location) {
        self.steps.push((time, Step::Delete(at.clone())));
        self.announce(time, function, Notice { is_gone: true, ..Notice::created(at) });
    }

    /// A record's id is `OBJECT/VERSION/NUMBER/OF`.
    fn content(&mut self, name: &str, version: usize, drift: &[Value]) -> Content {
        let count = self.rng.choice([0, 1, 1, 2, 2, 3]).unwrap();
        let mut record = |number| {
            let mut record = self.rng.choice(drift).unwrap().clone();
            record["id"] = format!("{name}/{version}/{number}/{count}").into();
            if self.has_child {
                let mut child = record["l"][0].clone();
                child["id"] = record["id"].clone();
                record["l"] = json!([child]);
            }
            record["p"] = self.rng.choice(["x", "y"]).into();
            record
        };
        let records = (0..count).map(&mut record).collect();
        Content { records, broken: Vec::new() }
    }

    fn conversions(&mut self) {
        let mut one_of = |settings: &[&'static str]| *self.rng.choice(settings).unwrap();
        let upkeep = match self.story {
            Story::ToDelta => "format = 'delta'",
            _ => one_of(&["", "quiet_minutes = 0", "quiet_minutes = 0\ngrace_minutes = 0"]),
        };
        let partitions = one_of(&["", "partition_by = ['p']", "partition_by = ['p']"]);
        let on_delete = one_of(&["keep", "keep", "forget"]);
        self.has_child = self.rng.u8(..5) == 0;
        self.config = format!(
            "[[convert]]\nsource = 's3://raw/'\non_delete = '{on_delete}'\n\
             [[convert.target]]\nlocation = '{}'\nrelationalize = {}\n{upkeep}\n{partitions}",
            table_root(),
            self.has_child
        );
        // New fields, also inside others; a fraction for a whole number; another type; keys that want one name.
        let drift = [
            json!({"n": 1}),
            json!({"n": 2.5}),
            json!({"n": "three"}),
            json!({"s": {"a": 1}}),
            json!({"s": {"b": "two"}}),
            json!({"s": {"c": true}}),
            json!({"l": [{"a": 1}]}),
            json!({"l": [{"b": true}]}),
            json!({"tag": 1}),
            json!({"Tag": "two"}),
        ];
        let drift = self.rng.choose_multiple(drift, 5);
        for name in ["a", "b", "c", "d"].into_iter().take(self.rng.usize(2..5)) {
            let (at, mut time, mut versions) = (Location::s3("raw", name), Duration::ZERO, Vec::<Content>::new());
            for version in 0..self.rng.choice([1, 1, 2, 3]).unwrap() {
                let mut content = self.content(name, version, &drift);
                let is_broken = !content.records.is_empty() && self.rng.u8(..5) == 0;
                content.broken.extend(is_broken.then(|| format!("{{\"{name}{version}\":}}")));
                // Going back to earlier bytes brings their ETag back too.
                let content = if version == 2 && self.rng.bool() { versions[0].clone() } else { content };
                time += self.gap(3);
                self.create(time, Function::Convert, &at, content.text());
                self.newest.insert(at.clone(), content.clone());
                versions.push(content);
            }
            let (time, goes) = (time + self.gap(4), self.rng.u8(..3) == 0);
            if goes && on_delete == "forget" {
                self.newest.remove(&at);
                self.delete(time, Function::Convert, at);
            } else if goes && versions.len() < 3 {
                // The event for bytes that came back may have been done with before a slow run published those between.
                self.steps.push((time, Step::Expire(at)));
            }
        }
    }

    /// Another writer adds files to a Delta table, and empties its partitions.
    fn commits(&mut self) {
        self.config = format!("[[sync]]\nlocation = '{}'", table_root());
        let field = |name| json!({"name": name, "type": "string", "nullable": true, "metadata": {}});
        let schema = json!({"type": "struct", "fields": [field("id"), field("p")]}).to_string();
        let format = json!({"provider": "parquet", "options": {}});
        let metadata = json!({"id": "t", "format": format, "schemaString": schema, "partitionColumns": ["p"], "configuration": {}});
        let protocol = json!({"minReaderVersion": 1, "minWriterVersion": 2});
        let mut actions = vec![json!({"protocol": protocol}), json!({"metaData": metadata})];
        let (mut time, mut live) = (Duration::ZERO, Vec::<Value>::new());
        for version in 0..self.rng.usize(2..7) {
            time += self.gap(2);
            let emptied = self.rng.choice(["x", "y", "z", "", ""]);
            for file in live.extract_if(.., |file| file["partitionValues"]["p"].as_str() == emptied) {
                self.newest.remove(&table_root().join(file["path"].as_str().unwrap()));
                actions.push(json!({"remove": file}));
            }
            for p in self.rng.choose_multiple(["x", "y", "z"], self.rng.clone().usize(..3)) {
                let (id, path) = (format!("{p}{version}/0/0/1"), format!("p={p}/{version}.parquet"));
                let (at, body) = (table_root().join(&path), parquet_with_id(&id));
                live.push(json!({"path": path, "partitionValues": {"p": p}, "size": body.len()}));
                actions.push(json!({"add": live.last()}));
                self.newest.insert(at.clone(), Content { records: vec![json!({"id": id})], broken: Vec::new() });
                self.steps.push((time, Step::Put(at, body)));
            }
            actions.push(json!({"commitInfo": {}}));
            let text = actions.drain(..).map(|action| format!("{action}\n")).collect();
            self.create(time, Function::Manifests, &table_root().join(&format!("_delta_log/{version:020}.json")), text);
        }
    }

    /// JSON objects come to a crawled table, and some go again.
    fn landings(&mut self) {
        self.config = "[[crawl]]\nroot = 's3://lake/'".to_owned();
        let drift = [json!({"n": 1}), json!({"s": {"a": 1}}), json!({"s": {"b": "two"}}), json!({"l": [{"c": true}]})];
        for number in 0..self.rng.usize(2..7) {
            let (mut content, time) = (self.content(&number.to_string(), 0, &drift), self.gap(6));
            content.records.iter_mut().for_each(|record| drop(record.as_object_mut().unwrap().remove("p")));
            let at = table_root().join(&format!("p={}/{number}.json", self.rng.choice(["x", "y", "z"]).unwrap()));
            if content.records.is_empty() {
                continue;
            }
            self.create(time, Function::Classify, &at, content.text());
            if self.rng.u8(..3) == 0 {
                let time = time + self.gap(3);
                self.delete(time, Function::Partitions, at);
            } else {
                self.newest.insert(at, content);
            }
        }
    }
}

impl Content {
    fn text(&self) -> String {
        self.records.iter().map(Value::to_string).chain(self.broken.clone()).map(|line| line + "\n").collect()
    }
}

fn parquet_with_id(id: &str) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter([("id", Arc::new(StringArray::from(vec![id])) as ArrayRef)]).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}
