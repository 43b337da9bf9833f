//! A `[[convert]]` entry, checked and ready to run.
use std::collections::HashMap;
use std::sync::Arc;

use lakereflex_core::config::{Captures, ConvertJob, Reading, TableFormat, Target};
use lakereflex_core::{Error, Location, Result, digest};
use lakereflex_schema::{Action, Path};
use lakereflex_shred::{Dimension, Settings, Shape, Steps};
use tokio::sync::OnceCell;

use crate::rebuild::Carried;
use crate::{Converter, Failure, Report};

pub struct Job<'a> {
    pub config: &'a ConvertJob,
    /// The sources whose records come from a table that is being rebuilt.
    pub carried: HashMap<Location, Carried>,
    /// The casts of that table's retypes, which a new table starts with.
    pub retypes: Vec<(Path, Action)>,
    steps: Arc<Steps>,
    shapes: Vec<Arc<Shape>>,
    /// Names the settings by which records are found. A source that was read by others is read again.
    pub reading: Option<String>,
    /// Looked at once in a run, and only if there is something to read.
    dimensions: OnceCell<Result<Vec<Arc<Dimension>>>>,
}

/// Finds the mistakes in the jobs' paths, types and conditions.
pub fn check(jobs: &[ConvertJob]) -> Result<()> {
    jobs.iter().try_for_each(|job| Job::new(job).map(drop))
}

impl<'a> Job<'a> {
    pub fn new(config: &'a ConvertJob) -> Result<Self> {
        let Reading { text, record_path, unwrap } = &config.reading;
        let settings = (
            text.delimiter,
            text.header,
            text.encoding.map(|encoding| encoding.name()),
            record_path.as_ref().map(|path| &path.text),
            unwrap.map(|unwrap| unwrap.name()),
        );
        let shapes = config.targets.iter().map(|target| match Shape::new(&target.shape)? {
            shape if shape.matches_catalog && target.format == TableFormat::Delta => Err(Error::config(
                "match_catalog fills a plain table of the catalog, so it does not go with format = \"delta\"",
            )),
            shape => Ok(Arc::new(shape)),
        });
        let named = || serde_json::to_vec(&settings).ok().map(|text| digest(&text));
        Ok(Self {
            config,
            carried: HashMap::new(),
            retypes: Vec::new(),
            steps: Arc::new(Steps::new(config)?),
            shapes: shapes.collect::<Result<_>>()?,
            reading: (config.reading != Reading::default()).then(named).flatten(),
            dimensions: OnceCell::new(),
        })
    }

    /// Those that have a mistake are reported and left out.
    pub fn all(configs: &'a [ConvertJob], report: &mut Report) -> Vec<Self> {
        let mut jobs = Vec::new();
        for config in configs {
            match Self::new(config) {
                Ok(job) => jobs.push(job),
                Err(error) => report.failures.extend(
                    config.sources.iter().map(|source| Failure { source: source.root.clone(), error: error.clone() }),
                ),
            }
        }
        jobs
    }

    /// With its one target shaping otherwise than its table is made with.
    pub fn shaping_by(self, shape: Shape) -> Self {
        Self { shapes: vec![Arc::new(shape)], ..self }
    }

    pub fn targets(&self) -> impl Iterator<Item = (&'a Target, &Arc<Shape>)> {
        self.config.targets.iter().zip(&self.shapes)
    }

    /// `None` if the object is of none of its sources.
    pub fn captures(&self, object: &Location) -> Option<Captures> {
        self.config.sources.iter().find_map(|source| source.matches(object))
    }

    /// Whether both give a target the same records from one object.
    pub fn reads_like(&self, other: &Self) -> bool {
        let (own, other) = (self.config, other.config);
        (&own.reading, &own.parse_json, &own.lookups, &own.rules)
            == (&other.reading, &other.parse_json, &other.lookups, &other.rules)
    }

    /// All but the lanes and threads.
    pub async fn settings(&self, converter: &Converter, source: String) -> Result<Settings> {
        let load = async || converter.dimensions.current(converter, &self.config.lookups).await;
        let dimensions = self.dimensions.get_or_init(load).await.clone()?;
        Ok(Settings {
            source,
            text: self.config.reading.text,
            steps: self.steps.clone(),
            dimensions,
            ..Settings::default()
        })
    }

    pub fn unseen_fields(&self, shape: &Shape) -> impl Iterator<Item = String> {
        self.steps.unseen().chain(shape.unseen())
    }
}
