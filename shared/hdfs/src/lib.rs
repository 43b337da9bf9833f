//! A `Store` that reads one HDFS file system, with no JVM.
use std::io;
use std::ops::Range;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use hdfs_native::client::FileStatus;
use hdfs_native::file::FileReader;
use hdfs_native::{Client, ClientBuilder, HdfsError};
use lakereflex_core::store::{Body, Condition, Entry, Object, Opened, Store, Version};
use lakereflex_core::{Error, Kind, Location, Result};
use tokio_util::io::{StreamReader, SyncIoBridge};

pub struct HdfsStore {
    name_node: String,
    client: Client,
}

fn failed(cause: HdfsError, at: &Location) -> Error {
    let kind = if matches!(cause, HdfsError::PermissionDenied(_)) { Kind::Denied } else { Kind::Other };
    let causes = std::iter::successors(Some(&cause as &dyn std::error::Error), |cause| cause.source());
    // A server's error comes with its Java stack.
    let first_line = |cause: &dyn std::error::Error| cause.to_string().lines().next().unwrap_or_default().to_owned();
    let mut causes: Vec<_> = causes.map(first_line).collect();
    causes.dedup();
    Error::new(kind, format!("cannot read {at}: {}", causes.join(": ")))
}

fn if_found<T>(result: hdfs_native::Result<T>, at: &Location) -> Result<Option<T>> {
    match result {
        Err(HdfsError::FileNotFound(_)) => Ok(None),
        other => other.map(Some).map_err(|cause| failed(cause, at)),
    }
}

fn entry(near: &Location, file: FileStatus) -> Entry {
    let (size, modified) = (file.length as u64, Duration::from_millis(file.modification_time));
    Entry {
        location: near.with_key(file.path),
        size,
        version: Version(format!("{size}-{modified:?}")),
        modified,
        is_archived: false,
    }
}

fn read_only<T>(at: &Location) -> Result<T> {
    Err(Error::config(format!("cannot write {at}: HDFS is only read")))
}

impl HdfsStore {
    /// `name_node` is `host:port`, or a name service of the files in `HADOOP_CONF_DIR`.
    pub fn connect(name_node: &str) -> Result<Self> {
        if name_node.is_empty() {
            return Err(Error::config("an HDFS location needs its name node, as in hdfs://host:8020/path"));
        }
        let client = ClientBuilder::new().with_url(format!("hdfs://{name_node}")).build();
        let client = client.map_err(|cause| failed(cause, &Location::hdfs(name_node, "/")))?;
        Ok(Self { name_node: name_node.to_owned(), client })
    }

    fn path<'a>(&self, at: &'a Location) -> Result<&'a str> {
        let path = Some(at.key().trim_end_matches('/')).filter(|path| !path.is_empty()).unwrap_or("/");
        let elsewhere = || Error::config(format!("{at} is not on hdfs://{}", self.name_node));
        (at.name_node() == Some(&self.name_node)).then_some(path).ok_or_else(elsewhere)
    }

    async fn reader(&self, at: &Location) -> Result<Option<FileReader>> {
        if_found(self.client.read(self.path(at)?).await, at)
    }

    async fn statuses(&self, folder: &Location, is_deep: bool) -> Result<Vec<FileStatus>> {
        let mut found =
            if_found(self.client.list_status(self.path(folder)?, is_deep).await, folder)?.unwrap_or_default();
        found.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        Ok(found)
    }
}

#[async_trait]
impl Store for HdfsStore {
    async fn get(&self, at: &Location) -> Result<Option<(Bytes, Version)>> {
        let (file, body) = futures::future::try_join(self.head(at), self.range(at, 0..u64::MAX)).await?;
        Ok(body.zip(file.map(|file| file.version)))
    }

    async fn open(&self, at: &Location, known: Option<&Version>) -> Result<Opened> {
        let (Some(Entry { size, version, .. }), Some(file)) = (self.head(at).await?, self.reader(at).await?) else {
            return Ok(Opened::Missing);
        };
        if known == Some(&version) {
            return Ok(Opened::Unchanged);
        }
        let at = at.clone();
        let parts =
            file.read_range_stream(0, file.file_length()).map_err(move |cause| io::Error::other(failed(cause, &at)));
        Ok(Opened::Object(Object {
            size,
            version,
            reader: Box::new(SyncIoBridge::new(StreamReader::new(parts.boxed()))),
        }))
    }

    async fn range(&self, at: &Location, range: Range<u64>) -> Result<Option<Bytes>> {
        let Some(file) = self.reader(at).await? else { return Ok(None) };
        let [start, end] = [range.start, range.end].map(|offset| offset.min(file.file_length() as u64) as usize);
        if start == end {
            return Ok(Some(Bytes::new()));
        }
        file.read_range(start, end - start).await.map(Some).map_err(|cause| failed(cause, at))
    }

    async fn head(&self, at: &Location) -> Result<Option<Entry>> {
        let found = if_found(self.client.get_file_info(self.path(at)?).await, at)?;
        Ok(found.filter(|file| !file.isdir).map(|file| entry(at, file)))
    }

    fn list_after<'a>(&'a self, folder: &'a Location, after: &'a str) -> BoxStream<'a, Result<Entry>> {
        let listed = async move {
            let start = folder.join(after);
            let files = self.statuses(folder, true).await?.into_iter();
            let files = files.filter(move |file| !file.isdir && file.path.as_str() > start.key());
            Ok::<_, Error>(stream::iter(files.map(|file| Ok(entry(folder, file)))))
        };
        stream::once(listed).try_flatten().boxed()
    }

    async fn folders(&self, folder: &Location) -> Result<Vec<Location>> {
        let found = self.statuses(folder, false).await?.into_iter().filter(|inner| inner.isdir);
        let mut folders: Vec<_> = found.map(|inner| folder.with_key(inner.path).as_folder()).collect();
        folders.sort_unstable();
        Ok(folders)
    }

    async fn put(&self, at: &Location, _: Bytes, _: Condition) -> Result<Option<Version>> {
        read_only(at)
    }

    async fn upload(&self, at: &Location, _: Body) -> Result<()> {
        read_only(at)
    }

    async fn delete(&self, at: &Location) -> Result<()> {
        read_only(at)
    }
}
